"""The checks of the verdict: on the answers, on the rationales, and on the rows."""
