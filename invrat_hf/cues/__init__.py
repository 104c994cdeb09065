"""Count the cues that rows hold, and test their link to the labels."""
