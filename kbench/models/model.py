"""One model, ready to be called: its client, settings, limits and prices."""

from dataclasses import dataclass
from typing import Protocol

from kbench.errors import InputError, require
from kbench.models.function import Function, Reference
from kbench.models.health import Health
from kbench.models.limits import Limiter
from kbench.models.listing import Listing, Prices, listing
from kbench.models.patience import Queue
from kbench.models.providers import HABITS
from kbench.models.replies import Answer
from kbench.models.request import BYTES_PER_TOKEN, Request, Settings
from kbench.models.secrets import Secrets
from kbench.models.sessions import Product, Session
from kbench.models.spec import ModelSpec, Role

BATCH_SHARE = 0.5  # of the price of a live call


class Client(Protocol):
    """Puts one request on the wire, and raises a Fault when that gives no answer."""

    async def __call__(self, request: Request, session: Session | None) -> Answer: ...

    async def close(self) -> None: ...


@dataclass(eq=False)
class Terms:
    """What a model is sent and what it costs, whether live or by batch file."""

    spec: ModelSpec
    role: Role
    who: str  # how messages name it
    settings: Settings
    listing: Listing
    prices: Prices | None

    def price(
        self, sent: float, written: float, *, cached: float = 0, cache_write: float = 0
    ) -> float | None:
        """`cached` and `cache_write` are parts of the tokens sent."""
        if not (prices := self.prices):
            return None
        plain = max(sent - cached - cache_write, 0)
        return (
            plain * prices.input
            + cached * prices.cached
            + cache_write * prices.cache_write
            + written * prices.output
        )

    def most(self, request: Request) -> float:
        """The most that a request can cost."""
        return (
            self.price(request.size, request.max_tokens, cache_write=request.size * bool(request.marks)) or 0
        )

    def cost(self, request: Request, answer: Answer) -> float | None:
        """By the study's prices, else as reported, else by listed prices. Without usage, by the text's length."""
        if answer.cost is not None and self.spec.input_price is None:
            return answer.cost
        sent, written = answer.input_tokens, answer.output_tokens
        if written is None:
            written = (
                request.max_tokens if answer.mark == "cut" else len(answer.text.encode()) // BYTES_PER_TOKEN
            )
        if sent is None:
            sent = request.size // BYTES_PER_TOKEN
        return self.price(
            sent, written, cached=answer.cached_tokens or 0, cache_write=answer.cache_write_tokens or 0
        )


@dataclass(eq=False, kw_only=True)
class Model(Terms):
    client: Client
    limiter: Limiter
    queue: Queue
    health: Health
    product: Product | None  # where it keeps its own history
    unset_key: str | None  # what to set, where no request can succeed without it


def terms(spec: ModelSpec, role: Role, name: str, *, needs_price: bool, by_batch: bool = False) -> Terms:
    who = _who(role, name)
    listed = listing(spec.model) if spec.is_remote else Listing()
    # A model's name at some url says little of what is charged there.
    is_priced_as_listed = not spec.url or needs_price or spec.host.hosts
    prices = _own_prices(spec, listed.prices) or (listed.prices if is_priced_as_listed else None)
    if spec.route == "reference":
        prices = prices or Prices(0, 0, 0, 0)
    if needs_price and prices is None:
        raise InputError(
            f"{who}: the study has a budget, but the price of {spec.model!r} is unknown. Set input_price and "
            "output_price, in US dollars for a million tokens (0 if it is free), or remove the budget."
        )
    if prices and by_batch:
        prices = prices.times(BATCH_SHARE)
    return Terms(spec, role, who, Settings(spec, role, listed), listed, prices)


def build(
    spec: ModelSpec,
    role: Role,
    name: str,
    *,
    secrets: Secrets,
    limiter: Limiter,
    queue: Queue,
    answered: bool,
    needs_price: bool,
) -> Model:
    """Raises InputError for whatever can be found wrong without a request."""
    who = _who(role, name)
    token = secrets.read(spec.token_env, who) if spec.token_env else None
    has_key = secrets.add_written(spec) or token
    client: Client
    product, unset_key = None, None
    if spec.is_remote:
        require("litellm")  # a model at a url takes its cap and prices from there too
    if spec.route in ("litellm", "function"):
        secrets.add_provider_keys()
    if spec.route == "litellm":
        from kbench.models.hosted import Hosted

        client = hosted = Hosted(spec, token, who)
        if not has_key and (variable := hosted.unset_key()):
            unset_key = (
                f"{variable} is not set. Set it first (export {variable}=…), or name another in token_env"
            )
    elif spec.route == "url":
        from kbench.models.endpoint import Endpoint

        client = Endpoint(spec, token)
        if not has_key and spec.host.keys:
            unset_key = f'its address needs a key. Name the variable, as in token_env = "{spec.host.keys[0]}"'
        if (adapter := spec.adapter) and adapter.remembers:
            is_known = adapter.session_by or not adapter.session
            product = Product(spec, who, adapter.session_by == "kbench" if is_known else None)
    elif spec.route == "function":
        client = function = Function(spec, who)
        product = (
            Product(spec, who, ids_are_ours=True) if function.takes_session and role == "target" else None
        )
    else:
        client = Reference(spec, who)
    if role != "target" and product:
        raise InputError(
            f"{who}: only a target's adapter can have `message`, `session` or `user`. Use `messages`."
        )
    return Model(
        **vars(terms(spec, role, name, needs_price=needs_price)),
        client=client,
        limiter=limiter,
        queue=queue,
        health=Health(answered=answered),
        product=product,
        unset_key=unset_key,
    )


def _own_prices(spec: ModelSpec, listed: Prices | None) -> Prices | None:
    """Cached tokens keep the share of the input's price that they are listed at."""
    if spec.input_price is None or spec.output_price is None:
        return None
    read, write = HABITS.cache_read_share, HABITS.cache_write_share
    if listed and listed.input:
        read, write = listed.cached / listed.input, listed.cache_write / listed.input
    cached = spec.input_price * read if spec.cached_input_price is None else spec.cached_input_price
    return Prices._make(
        price / 1e6 for price in (spec.input_price, spec.output_price, cached, spec.input_price * write)
    )


def _who(role: Role, name: str) -> str:
    if role == "patient":
        return "The patient" if name == role else name.capitalize()
    return f"{role.capitalize()} {name!r}"
