"""Named studies for `invrat benchmark`: their runs, how these are carried out and kept, and their tables and plots."""
