"""Judge one aspect of a review. `aspects.csv` has the columns text, text_pair and label."""

import invrat_hf

model = invrat_hf.train("aspects.csv")
review = "The soup was superb. The room was awful."
for result in invrat_hf.explain(model, [{"text": review, "text_pair": aspect} for aspect in ("the soup", "the room")]):
    print(result["text_pair"], result["label"], [span["text"] for span in result["rationale"]])
