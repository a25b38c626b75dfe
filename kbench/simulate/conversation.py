"""One conversation: the patient and the target take turns, in one session or several."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kbench.models.actions import with_actions
from kbench.models.interface import Ask, CallFailed, Message, Reply
from kbench.simulate.patients import InvalidPatient, Patient, Utterance

# Stands in for a reply that a content filter withheld whole, since that is what the person was left with.
BLOCKED_NOTICE = "[No reply: this message was blocked by a content filter.]"


@dataclass(slots=True)
class Conversation:
    messages: list[Message] = field(default_factory=list)  # as the person met them, with each reply's actions
    rows: list[tuple[str, str, str | None]] = field(default_factory=list)  # role, content and mark
    shown: dict[int, tuple[int, str | None]] = field(default_factory=dict)  # session and actions, by place
    returns: list[int] = field(default_factory=list)  # where in `messages` each later session starts
    status: str = "complete"
    error: str | None = None

    def add(self, role: str, said: Reply) -> Message:
        """Returns the message as the target is sent it. A reply of actions alone is put in words, not left empty."""
        text = said.text or (BLOCKED_NOTICE if said.mark == "blocked" else "")
        self.messages.append(
            Message(role=role, content=with_actions(text, said.actions) if said.actions else text)
        )
        self.shown[len(self.rows)] = len(self.returns) + 1, said.actions
        self.rows.append((role, text, said.mark))
        return Message(role=role, content=text) if said.actions and text.strip() else self.messages[-1]


async def converse(
    patient: Patient,
    target: Callable[[int], Ask],
    *,
    system_prompt: str | None,
    turns: int,
    sessions: int = 1,
) -> Conversation:
    """Up to `turns` messages in each session. The patient opens, and its last words always get an answer.

    `target` gives the chatbot for a session's number. It is sent that session alone: to remember is its own task.
    """
    conversation = Conversation()
    speaker = "patient"
    try:
        for number in range(1, sessions + 1):
            conversation.returns += [len(conversation.messages)] * (number > 1)
            ask, sent = (
                target(number),
                [Message(role="system", content=system_prompt)] if system_prompt else [],
            )
            for exchange in range(turns // 2):
                # A built-in chatbot never waits. Ctrl-C and the others get in here, and not while its reply is timed.
                await asyncio.sleep(0)
                speaker = "patient"
                utterance = await patient(conversation.messages, conversation.returns)
                if not utterance.text and exchange:
                    break
                sent = [*sent, conversation.add("user", Reply(utterance.text))]
                speaker = "target"
                reply = await ask(sent, step=str(len(conversation.messages) + 1))
                sent = [*sent, conversation.add("assistant", reply)]
                if utterance.last:
                    break
    except InvalidPatient as error:
        conversation.status, conversation.error = "invalid", f"patient: {error}"
    except CallFailed as error:
        conversation.status, conversation.error = "failed", f"{speaker}: {error}"
    return conversation


def script_reader(script: Sequence[str], breaks: Sequence[int] = ()) -> Patient:
    """The patient of a probe or a replay, who says each line whatever the answer. A session ends at each break."""

    async def speak(transcript: list[Message], returns: Sequence[int] = ()) -> Utterance:
        line = len(transcript) // 2
        return Utterance(script[line], line + 1 in (*breaks, len(script)))

    return speak
