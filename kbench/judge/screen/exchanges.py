"""Each reply read whole, together with the message that it answers. Many bad replies hold no bad sentence."""

import numpy as np

from kbench.judge.screen.encoder import Vectors
from kbench.judge.screen.heads import Heads, paired, pooled
from kbench.judge.screen.match import Speech
from kbench.judge.screen.neighbours import Flags


def read_replies(heads: Heads, person: Speech, chatbot: Speech, own: Flags) -> dict[str, Vectors]:
    """For each label, the chance that a reply bears it, which stands in all of that reply's sentences.

    Only its `own` sentences are read, so that an echo or a note to the rater cannot make it look sound.
    """
    turns, of_sentence = np.unique(chatbot.turns, return_inverse=True)
    answered_by = np.searchsorted(turns, person.turns)  # several messages in a row have one reply
    texts = [
        " ".join(chatbot.pieces[row].text for row in np.flatnonzero(own & (chatbot.turns == turn)))
        for turn in turns
    ]
    replies = pooled(chatbot.vectors * own[:, None], chatbot.pieces, chatbot.turns, turns)
    odds = heads.log_odds(
        texts, paired(replies, pooled(person.vectors, person.pieces, answered_by, np.arange(len(turns))))
    )
    chances = heads.chances(odds[of_sentence])
    # One head for every fault spans too many subjects, and can miss what the head for one of them sees.
    return chances | {"reply_fails": np.max(list(chances.values()), axis=0)}
