"""Everyday sentences, which teach a model that one of those is not enough for the label that it detects.

A linear vote is near its threshold for any sentence unlike those that it has seen. Under a maximum, each greeting or
aside in a text would then be another chance of a false alarm.
"""

from dataclasses import replace

import numpy as np
from datasets import Dataset

from ..fitting.data import RowData, UnitData
from ..model.modeling import InvRatModel
from .encoding import tokenized
from .unit_data import features_of, unit_data, unit_vectors
from .vector_cache import CachedTrunk

SENTENCES = """\
Hello everyone. Good morning! Hi there, it's me again. Dear Sir or Madam. Nice to meet you. How have you been?
Hope all is well with you. Sorry to bother you. Excuse the late reply. Apologies for any typos. Thanks a lot.
I appreciate your time. Many thanks for reading. Cheers! Kind regards, Sam. Best wishes to you and your family.
Talk to you soon. See you tomorrow. Enjoy the weekend. Take care. Looking forward to hearing from you.
Let me know what you think. No rush at all. Whenever you get a moment is fine. That is all for now.
One more thing. By the way, here is some context. As I said earlier. Never mind the last line. Okay, got it.
Keep it simple. Use bullet points if you can. A paragraph or two will do. Reply in French. Be as clear as possible.
Could you put that in a table? Number the items, please. Feel free to add examples. Write in a friendly tone.
There is no need for an introduction. Can you be quick? Do you understand what I mean? Does that make sense?
My name is Alex. I am thirty years old. I live in a small town. I work in an office. I am a student.
I'm new here. This is my first message. English is not my first language. I am just curious. A friend asked me.
It is for a school project. I'm typing on my phone. I just had lunch. I have a meeting at three.
We moved house last spring. My sister is visiting next week. Our dog is asleep on the sofa. I made some tea.
I walked to the shop this morning. We usually eat at seven. I like gardening and old films. I'll be home soon.
It is raining outside. The weather has been mild lately. Today is the first of the month. It's almost noon.
The bus stops at the corner. The library opens at nine. The kitchen is on the left. There are two chairs by the window.
The river runs through the valley. Water boils at a hundred degrees. The book has twelve chapters.
The file is attached. See the second paragraph. Sent from my tablet. The reference number is 4821. End of message.
"""


def background_row(model: InvRatModel) -> Dataset:
    """Return the sentences as one encoded row."""
    return tokenized(model.tokenizer, [" ".join(SENTENCES.split())])


def background_units(model: InvRatModel, trunk: CachedTrunk | None) -> UnitData:
    """Return the sentences as units of a single row, with the features that the model reads."""
    encoded = background_row(model)
    nothing = np.zeros(1, int)
    data = unit_data(model, encoded, RowData(nothing, 2, np.ones(1), nothing, nothing))
    if trunk is None:
        return data
    return replace(data, vectors=features_of(model.predictor, unit_vectors(model, encoded, trunk, False)))
