"""The keys that describe a model in a study file: where it is, what it is sent, and its limits."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit, urlunsplit

from pydantic import Field, JsonValue, field_serializer, field_validator, model_validator

from kbench.files.documents import Strict, suggestion
from kbench.hashing import unused_fields
from kbench.models.code import code_hash
from kbench.models.hiding import without_keys
from kbench.models.listing import listing
from kbench.models.providers import UNKNOWN, Provider, by_address, by_prefix

Role = Literal["target", "patient", "judge"]
Route = Literal["url", "litellm", "function", "reference"]

URL_TEMPERATURE = 0.7
MAX_TOKENS = 2400
REFERENCE = "reference:"
PARAMETERS = ("model", "temperature", "max_tokens", "reasoning_effort", "response_format")
STREAMING = ("stream", "stream_options")

# These may change between two sittings of one run.
LIMITS = frozenset(
    {"token_env", "token_header", "token_expires", "concurrency", "requests_per_minute", "tokens_per_minute"}
    | {"timeout", "retries", "context_window", "output_cap", "input_price", "output_price"}
    | {"cached_input_price", "cache", "stream"}
)

DottedPath = Annotated[str, Field(pattern=r"^[^.\s]+(\.[^.\s]+)*$")]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
_SECRET_HEADER = re.compile(r"authorization|api.?key|subscription.key|secret|token$|cookie", re.IGNORECASE)


class Adapter(Strict):
    """Where an API of another shape keeps things, as dotted paths. A number indexes a list."""

    messages: DottedPath = "messages"
    reply: DottedPath = "choices.0.message.content"
    finish_reason: DottedPath = "choices.0.finish_reason"
    actions: DottedPath | None = None  # banners and the like, which the person is shown with the reply
    message: DottedPath | None = None  # in place of `messages`: only the newest is sent
    session: DottedPath | None = None  # its id, read from a reply and sent back
    session_by: Literal["server", "kbench"] | None = (
        None  # who makes that id; by default, as the first reply shows
    )
    user: DottedPath | None = None  # an id for the person, the same in each of their sessions

    @property
    def remembers(self) -> bool:
        """Whether the API keeps a history of its own."""
        return bool(self.message or self.session or self.user)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.message and self.messages != "messages":
            raise ValueError("`message` sends the newest message and `messages` the whole dialogue. Keep one")
        if self.session_by and not self.session:
            raise ValueError("`session_by` needs `session`, the path of the id")
        return self


class ModelSpec(Strict):
    """A target, patient or judge. Only `model` is needed; docs/models.md describes every key."""

    model: str = Field(min_length=1)
    url: str | None = None
    api_base: str | None = None
    function: str | Callable[..., Any] | None = None
    adapter: Adapter | None = None
    version: Annotated[str, Field(coerce_numbers_to_str=True, max_length=200)] | None = None
    stream: bool = False

    token_env: str | None = None
    token_header: HeaderName | None = None
    token_expires: datetime | None = None

    temperature: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, ge=1)
    reasoning_effort: str | None = None
    omit: list[str] = []
    rename: dict[str, DottedPath] = {}
    fixed: dict[str, JsonValue] = {}
    extra_body: dict[str, JsonValue] = {}
    headers: dict[HeaderName, Annotated[str, Field(pattern=r"^[ -~]*$")]] = {}
    keep_cut: bool = False
    cache: bool | None = (
        None  # whether to mark prompts for caching; by default, where the provider needs that
    )

    concurrency: int = Field(50, ge=1)
    requests_per_minute: float | None = Field(None, gt=0)
    tokens_per_minute: int | None = Field(None, ge=1)
    timeout: float | None = Field(None, gt=0)
    retries: int = Field(5, ge=0)
    context_window: int | None = Field(None, ge=1)
    output_cap: int | None = Field(None, ge=1)
    input_price: float | None = Field(None, ge=0)  # US dollars for a million tokens
    output_price: float | None = Field(None, ge=0)
    cached_input_price: float | None = Field(None, ge=0)

    @property
    def route(self) -> Route:
        if self.function is not None:
            return "function"
        if self.url:
            return "url"
        return "reference" if self.model.startswith(REFERENCE) else "litellm"

    @property
    def is_remote(self) -> bool:
        """Whether kbench itself calls it over HTTP."""
        return self.route in ("url", "litellm")

    @property
    def address(self) -> str | None:
        """Where requests by `url` go. An adapter's address is taken as it stands."""
        if not self.url or self.adapter:
            return self.url
        parts = urlsplit(self.url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        return urlunsplit(parts._replace(path=path, fragment=""))

    @property
    def server(self) -> str:
        """Equal for models that may wait in one queue."""
        return urlsplit(self.url or self.api_base or "").netloc or self.model.partition("/")[0]

    @property
    def host(self) -> Provider:
        """The habits of its provider, as far as they are known."""
        if self.url:
            return by_address(self.url)
        prefix = self.model.partition("/")[0]
        if self.route != "litellm":
            return UNKNOWN
        return by_prefix(prefix if "/" in self.model else listing(self.model).provider)

    @property
    def sent_temperature(self) -> float | None:
        """Through litellm there is no default, since reasoning models reject one."""
        return URL_TEMPERATURE if self.temperature is None and self.url else self.temperature

    def identity(self) -> dict[str, Any]:
        """The settings that shape results, as JSON. A run refuses a change to any of them."""
        identity = self.model_dump(mode="json", exclude=unused_fields(self) | dict.fromkeys(LIMITS, True))
        identity.update(url=self.address, temperature=self.sent_temperature, omit=sorted(set(self.omit)))
        if isinstance(self.function, str):
            identity["function"] = PurePath(self.function).name  # so that a study's folder can move
        if self.function is not None:
            identity["code"] = code_hash(self.function)
        return without_keys(identity)

    @field_serializer("function", when_used="json")
    def _function_name(self, function: object) -> object:
        return getattr(function, "__qualname__", type(function).__name__) if callable(function) else function

    @field_validator("url", "api_base")
    @classmethod
    def _web_address(cls, address: str | None) -> str | None:
        if address is None:
            return None
        try:
            parts = urlsplit(address.strip())
            host = (parts.hostname or "").encode("idna")
            valid = (
                parts.scheme in ("http", "https") and re.fullmatch(rb"[\w.:%-]+", host) and parts.port != 0
            )
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("write a web address, such as https://api.example.com/v1")
        if parts.username or parts.password:
            raise ValueError("an address is stored with the run, so it cannot hold a password. Use token_env")
        return address.strip()

    @field_validator("token_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is None:
            return None
        looks_like_token = len(name) > 24 and re.search("[a-z]", name) and re.search("[0-9]", name)
        if looks_like_token or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError("give the name of an environment variable, such as ACME_TOKEN, not the token")
        return name

    @field_validator("token_expires")
    @classmethod
    def _with_time_zone(cls, moment: datetime | None) -> datetime | None:
        return moment.replace(tzinfo=UTC) if moment and not moment.tzinfo else moment

    @field_validator("headers")
    @classmethod
    def _no_secrets(cls, headers: dict[str, str]) -> dict[str, str]:
        for name in filter(_SECRET_HEADER.search, headers):
            raise ValueError(
                f"headers are stored with the run, and {name} looks secret. "
                f'Put its value in a variable, and set token_env and token_header = "{name}"'
            )
        return headers

    @field_validator("omit", "rename")
    @classmethod
    def _known_parameters(cls, names: list[str] | dict[str, str]) -> list[str] | dict[str, str]:
        known = {"reasoning.effort": "reasoning_effort"} | {name: name for name in (*PARAMETERS, *STREAMING)}
        for name in names:
            if name not in known:
                raise ValueError(f"kbench sends no parameter {name!r}. {suggestion(name, PARAMETERS)}")
        if isinstance(names, dict):
            return {known[name]: path for name, path in names.items()}
        return [known[name] for name in names]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        places = [key for key in ("url", "api_base", "function") if getattr(self, key) is not None]
        if len(places) > 1:
            raise ValueError(f"{' and '.join(places)} exclude each other. Keep one")
        if not self.url and (self.adapter or self.rename):
            raise ValueError("adapter and rename apply only to a model with a url. Add one, or remove them")
        if self.stream and not self.url:
            raise ValueError("stream applies only to a model with a url. Add one, or remove it")
        if self.cached_input_price is not None and self.input_price is None:
            raise ValueError("cached_input_price needs input_price and output_price")
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give both input_price and output_price, or neither")
        for key in self.extra_body.keys() & {"messages", "stream", "drop_params", *PARAMETERS[:3]}:
            raise ValueError(
                f"extra_body cannot set {key}, which kbench controls. Set it in the entry itself"
            )
        for key in self.fixed.keys() & set(PARAMETERS[1:4]):
            if getattr(self, key) is not None:
                raise ValueError(f"{key} is both set and fixed on the server. Keep one")
        return self
