"""From `features`, `max_order` and `n_features` to a feature set."""

from collections.abc import Callable
from dataclasses import dataclass

from photonqrc.arguments import whole_number
from photonqrc.counts.features import count_features, resolve_order
from photonqrc.counts.post_selection import Total
from photonqrc.counts.screened import Screened
from photonqrc.errors import InputError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.feature_sets.moments import Covariances, Moments
from photonqrc.feature_sets.pattern_choice import chosen_patterns
from photonqrc.feature_sets.patterns import PatternSet
from photonqrc.spec.profile import DeviceProfile

KINDS = (Moments.kind, Covariances.kind, PatternSet.kind)

#: One of `KINDS`, or a set that was chosen before.
FeaturesLike = str | FeatureSet


def kind_of(features: FeaturesLike) -> str:
    kind = features.kind if isinstance(features, FeatureSet) else str(features).strip().lower()
    if kind not in KINDS:
        raise InputError(f'There is no feature set "{features}". Choose from: {", ".join(KINDS)}.')
    return kind


@dataclass(frozen=True, eq=False)
class FeatureChooser:
    """All that the choice of a set may depend on."""

    profile: DeviceProfile
    modes: tuple[int, ...]
    #: The shots of the training inputs. They are read only if patterns must be ranked.
    training: Callable[[], Screened]
    totals: tuple[Total, ...] = ()
    #: Of moments, where no `max_order` is given.
    default_order: int | None = None

    def __call__(
        self, features: FeaturesLike, max_order: int | None = None, n_features: int | None = None
    ) -> FeatureSet:
        kind = kind_of(features)
        width = None if n_features is None else whole_number("n_features", n_features)
        order = None if max_order is None else whole_number("max_order", max_order)
        if isinstance(features, FeatureSet):
            if features.modes != self.modes or order is not None:
                raise InputError(
                    f"This feature set was chosen for the modes {list(features.modes)}. Use it "
                    "on those modes, and leave out max_order."
                )
            return _first(features, width, "this set has")
        if kind == PatternSet.kind:
            view = self.profile, self.modes, self.totals
            patterns = chosen_patterns(*view, self.training, order, width)
            return PatternSet(self.modes, patterns, order)
        modes = len(self.modes)
        if kind == Covariances.kind:
            if order not in (None, 2):
                raise InputError(f"Covariances are of order 2. Leave out max_order = {order}.")
            # Both sets begin with the means.
            if (width or count_features(modes, 2)) > modes:
                return _first(
                    Covariances(self.modes, 2), width, f"{modes} modes up to order 2 give"
                )
            order = 2
        order = self.order(order)
        fix = ", or raise max_order" * (order < modes)
        holder = f"{modes} modes up to order {order} give"
        return _first(Moments(self.modes, order), width, holder, fix)

    def order(self, max_order: int | None) -> int:
        """Of moments. The default is the chip's, so that dropping a detector only removes some."""
        if max_order is None:
            max_order = self.default_order or resolve_order(self.profile.modes, None)
        return resolve_order(len(self.modes), max_order)

    def within(
        self, features: FeaturesLike, max_order: int | None, n_features: int | None, most: int
    ) -> tuple[FeatureSet, int]:
        """The set, and how many features it leaves out to have at most `most` by default.

        It keeps whole orders of moments, and the commonest patterns.
        """
        whole = self(features, max_order, n_features)
        if n_features is not None or max_order is not None or len(whole) <= most:
            return whole, 0
        width = max(1, most)
        if isinstance(whole, Moments):
            modes = len(self.modes)
            width = count_features(modes, whole_orders(modes, whole.order, most))
        return self(features, None, width), len(whole) - width


def whole_orders(modes: int, order: int, most: int) -> int:
    """The highest order, up to `order`, that gives at most `most` features; or else 1."""
    return max((k for k in range(1, order + 1) if count_features(modes, k) <= most), default=1)


def _first(features: FeatureSet, width: int | None, holder: str, fix: str = "") -> FeatureSet:
    if width is not None and width > len(features):
        raise InputError(
            f"n_features = {width:,}, but {holder} {len(features):,} features. Use fewer{fix}."
        )
    return features if width is None else features.first(width)
