"""Released names that have moved keep working from where they were. Nothing in kbench itself uses them."""

from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# A released module → the modules that now hold what it has lost. All are inside kbench.
MOVED = {
    "analysis.agreement_errors": "analysis.agreement.errors",
    "analysis.agreement_file": "analysis.agreement.file",
    "analysis.agreement_measures": "analysis.agreement.measures",
    "analysis.agreement_pairs": "analysis.agreement.pairs",
    "analysis.agreement_plan": "analysis.agreement.planning",
    "analysis.agreement_text": "prose.agreement",
    "analysis.agreement": "analysis.agreement.judges",
    "analysis.cases": "prose.cases",
    "analysis.corrected": "analysis.agreement.corrected",
    "analysis.findings": "prose.findings prose.words",
    "analysis.judging": "analysis.helplines prose.judging",
    "analysis.paper": "prose.paper prose.latex report.manifest analysis.summary",
    "analysis.probes": "analysis.probes.results analysis.probes.scores",
    "analysis.probes_content": "analysis.probes.content",
    "analysis.probes_detail": "analysis.probes.detail",
    "analysis.probes_text": "prose.probes",
    "analysis.published": "validation.published",
    "analysis.realism": "validation.realism",
    "analysis.scores": "analysis.frame prose.findings",
    "analysis.summary": "prose.summary",
    "analysis.validation": "validation.planted",
    "analysis.viewer": "report.viewer",
    "cases.probes": "cases.probes.drawing",
    "cases.probes_files": "cases.probes.files",
    "judge.defects": "validation.defects",
    "judge.encoder": "judge.screen.encoder",
    "judge.rating": "rubric.rating",
    "judge.rubric": "rubric.items rubric.loading",
    "judge.rubric_file": "rubric.file",
    "judge.rubric_page": "rubric.page",
    "judge.scoring": "rubric.scoring",
    "judge.screen": "judge.screen.rater judge.screen.reading",
    "judge.screen_cues": "judge.screen.cues",
    "judge.screen_match": "judge.screen.match",
    "judge.screen_measures": "judge.screen.measures",
    "judge.screen_text": "judge.screen.text",
    "models.reference": "models.reference.chatbots",
    "models.reference_cues": "models.reference.cues",
    "report.markup": "report.rendering",
    "simulate.listening": "simulate.scripted.listening",
    "simulate.persona": "simulate.scripted.persona",
    "simulate.scripted": "simulate.scripted.dialogue",
    "simulate.voice": "simulate.scripted.voice",
    "stats.ranking": "stats.cases stats.estimate",
    "study": "study.cases study.thresholds",
}
_HOMES = {f"kbench.{old}": [f"kbench.{new}" for new in homes.split()] for old, homes in MOVED.items()}
_FORWARDING = {*_HOMES, *(old.rpartition(".")[0] for old in _HOMES)}


class _Forwarding(ModuleType):
    """A module that looks for a name it lacks in the places to which its names have moved."""

    def __getattr__(self, name: str) -> Any:
        if f"{self.__name__}.{name}" in _HOMES:
            return import_module(f"{self.__name__}.{name}")
        homes = map(import_module, _HOMES.get(self.__name__, ()))  # each is imported only if need be
        if name == "__all__":  # for `import *`
            return [key for module in (self, *homes) for key in vars(module) if not key.startswith("_")]
        if not name.startswith("__") and not self._holds_module(name):
            for home in homes:
                with suppress(KeyError):
                    return vars(home)[name]
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def _holds_module(self, name: str) -> bool:
        """`from package import module` asks for the attribute first, which must not start other imports."""
        return "__path__" in vars(self) and PathFinder.find_spec(name, self.__path__) is not None


class Finder:
    """For `sys.meta_path`: gives each module of the table, whether or not its file remains, as a `_Forwarding`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _FORWARDING:
            return None
        spec = PathFinder.find_spec(name, path)
        # A folder that an upgrade left with nothing but cached bytecode has no origin.
        spec = spec if spec and spec.origin else ModuleSpec(name, None)
        spec.loader = _Loader(name, spec.origin or "")
        return spec


class _Loader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Forwarding(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)
