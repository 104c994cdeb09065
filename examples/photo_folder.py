"""Classify photographs, and draw the patches that decided. `photos` has a subfolder of pictures for each class."""

import invrat_hf

model = invrat_hf.train("photos")
for result in invrat_hf.explain(model, "photos", overlays="overlays")[:5]:
    print(result["label"], result["overlay"], [part["box"] for part in result["rationale"]])
