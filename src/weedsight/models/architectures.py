"""The settings of each network. They are kept apart from the networks so that reading them needs no torch."""

from importlib.util import find_spec
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator

from weedsight.core.schema import Schema, Share

GRID = 64
"""Every network takes inputs whose sides are multiples of this."""


def _only_shapes(options: dict[str, Any]) -> dict[str, Any]:
    if loading := {"checkpoint_path", "pretrained_cfg", "pretrained_cfg_overlay", "cache_dir"} & options.keys():
        raise ValueError(f"an encoder's options may name no file, as `{min(loading)}` does")
    return options


EncoderOptions = Annotated[dict[str, Any], AfterValidator(_only_shapes)]


class SwnetSettings(Schema):
    """The defaults are the published network."""

    kind: Literal["swnet"] = "swnet"
    encoder: str = "pvt_v2_b2"
    encoder_options: EncoderOptions = {}
    widths: tuple[PositiveInt, ...] = Field((64, 128, 256, 512), min_length=2, max_length=4)
    residuals: NonNegativeInt = 2
    norm: Literal["instance", "batch"] = "instance"
    gates: Literal["global", "local"] = "global"
    cbam: bool = True
    edge: bool = True
    nir_stream: bool = True
    nir_in_visible: bool = False
    detail: NonNegativeInt = 0
    shrink: Literal[1, 2] = 1


class BaselineSettings(Schema):
    """Any architecture of segmentation_models.pytorch on a timm encoder."""

    kind: Literal["baseline"]
    name: str
    encoder: str


class FcnSettings(Schema):
    """XpressWeed's. `widths` are those of its encoder, from 1/2 to 1/64."""

    kind: Literal["fcn"]
    widths: tuple[PositiveInt, ...] = Field((64, 128, 256, 256, 512, 512), min_length=6, max_length=6)


class TimmSettings(Schema):
    """Any classifier of timm; with a `stride`, only its layers up to that."""

    kind: Literal["timm"]
    encoder: str
    stride: Literal[8, 16, 32] | None = None
    encoder_options: EncoderOptions = {}


class CcnnSettings(Schema):
    """The paper's tables are lost. This width of the dense layer gives its 1.50 M parameters."""

    kind: Literal["ccnn"]
    hidden: PositiveInt = 68
    dropout: Share = 0.5


class DenseCcnnSettings(Schema):
    kind: Literal["dense_ccnn"]
    hidden: PositiveInt = 256


class PyramidSettings(Schema):
    kind: Literal["pyramid"]
    encoder: str
    width: PositiveInt = 64


class DetrSettings(Schema):
    """`encoder`, `queries` and `options` (for transformers' DetrConfig) must describe the `checkpoint`."""

    kind: Literal["detr"]
    checkpoint: str = "facebook/detr-resnet-50"
    encoder: str = "resnet50"
    queries: PositiveInt = 100
    options: dict[str, int] = {}


class OwnSettings(Schema):
    """The `NETWORK` of the file `models/<kind>.py`. Its other keys are that class's keyword arguments."""

    model_config = ConfigDict(extra="allow")
    kind: str

    @field_validator("kind")
    @classmethod
    def _has_a_file(cls, kind: str) -> str:
        if not (kind.isidentifier() and find_spec(f"{__package__}.{kind}")):
            raise ValueError(f"there is no network of the kind '{kind}'")
        return kind


Segmenters = SwnetSettings | BaselineSettings | FcnSettings | DenseCcnnSettings
Classifiers = TimmSettings | CcnnSettings
Detectors = PyramidSettings | DetrSettings
BUILT_IN = {
    get_args(one.model_fields["kind"].annotation)[0]: one for one in get_args(Segmenters | Classifiers | Detectors)
}


def _by_kind(choices: Any) -> BeforeValidator:
    def read(content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        if (settings := BUILT_IN.get(str(content.get("kind")), OwnSettings)) not in (*get_args(choices), OwnSettings):
            raise ValueError(f"a network of the kind '{content['kind']}' is for another task")
        return settings.model_validate(content)

    return BeforeValidator(read)


AnySegmenter = Annotated[Segmenters | OwnSettings, _by_kind(Segmenters)]
AnyClassifier = Annotated[Classifiers | OwnSettings, _by_kind(Classifiers)]
AnyDetector = Annotated[Detectors | OwnSettings, _by_kind(Detectors)]
Architecture = Annotated[
    Segmenters | Classifiers | Detectors | OwnSettings, _by_kind(Segmenters | Classifiers | Detectors)
]
