"""Frames against many mixtures at once."""

from collections import Counter
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from .frames import Frames, as_tensor, check_finite, chunks
from .memberships import Membership
from .moments import Basis, chunk_cells, chunk_length
from .parameters import Distance
from .precision import full_precision
from .product import ONEDNN_ALIGNMENT, product
from .threads import map_in_threads, own_threads

# Pairs of a frame and a component to score at once. With fewer, each component gets too small a product.
SHORTLIST_PAIRS = 1 << 16
SHORTLIST_MIN_FRAMES = 256
SHORTLIST_MODELS = 64
# Banks with more coefficients than this pad their chunks, so that oneDNN sees few shapes and reuses its kernels.
PAD_FROM_COEFFICIENTS = 1 << 15


class Bank:
    """M mixtures of C components, ready to score.

    A score is minus the membership rule's cost: the log-likelihood for a mixture, minus the distortion for a
    codebook. Each frame gets B scores from each model: here one, and in a type-2 bank two bounds.
    """

    n_bounds = 1

    def __init__(self, distance: Distance, membership: Membership, centre: Tensor, dtype: torch.dtype) -> None:
        self.membership = membership
        self.basis = Basis.about(centre, distance.full)
        self.dtype = self.basis.precision_for(distance, dtype)
        self.table = self.tabulate(distance).to(self.dtype)
        self.n_models, self.n_components, _ = self.table.shape

    def tabulate(self, distance: Distance) -> Tensor:
        """What `distances` needs of each component, [M, C, columns]."""
        return self.basis.coefficients(distance) * self.membership.scale

    def distances(self, table: Tensor, moments: Tensor) -> Iterable[Tensor]:
        """N components' rows of the table [N, columns], and moments [size, T] -> B scaled distances [N, T]."""
        return [product(table, moments)]

    @property
    def device(self) -> torch.device:
        return self.table.device

    @property
    def chunk_length(self) -> int:
        """How many frames a call should be given."""
        return chunk_length(max(self.n_models * self.n_components, self.basis.size), self.device)

    @full_precision
    def __call__(self, frames: Tensor) -> Tensor:
        """One chunk of frames [T, D] -> scores [B, M, T]."""
        n_frames = len(frames)
        if self.table.numel() > PAD_FROM_COEFFICIENTS:
            padding = frames[-1:].expand(-n_frames % ONEDNN_ALIGNMENT, -1)
            frames = torch.cat([frames, padding])
        moments = self.basis.expand(frames, self.dtype)

        def costs_of(models: Tensor) -> Tensor:
            bounds = self.distances(models.flatten(0, 1), moments)
            return torch.stack([self.membership.cost(bound.view(len(models), -1, len(frames))) for bound in bounds])

        models_at_once = max(1, chunk_cells(frames.device) // (self.n_components * len(frames)))
        costs = torch.cat(list(map_in_threads(costs_of, self.table.split(models_at_once))), 1)
        return costs[..., :n_frames].neg_()

    def frame_scores(self, frames: Frames) -> Tensor:
        """Any number of frames [T, D] -> scores [B, M, T]."""
        if frames.shape[0] == 0:
            return self.table.new_empty(self.n_bounds, self.n_models, 0)
        with own_threads(self.device):
            return torch.cat(list(map_in_threads(self, chunks(frames, self.chunk_length, self.device))), -1)

    @full_precision
    def responsibilities(self, frames: Tensor) -> Tensor:
        """One chunk of frames [T, D] -> the first model's responsibilities, scaled to sum to 1, [C, T]."""
        (distances,) = self.distances(self.table[0], self.basis.expand(frames, self.dtype))
        unnormalised = self.membership.responsibilities(distances).unnormalised
        totals = unnormalised.sum(0)
        check_finite(totals)
        return unnormalised.div_(totals)

    @full_precision
    def best_components(self, frames: Tensor, count: int) -> Tensor:
        """For each of the frames [T, D], the first model's `count` nearest components, [count, T]."""
        nearest_is_largest = self.membership.scale < 0
        nearest = []
        for chunk in frames.split(self.chunk_length):
            distances, *_ = self.distances(self.table[0], self.basis.expand(chunk, self.dtype))
            nearest.append(distances.T.contiguous().topk(count, largest=nearest_is_largest).indices)
        return torch.cat(nearest).T

    @full_precision
    def shortlisted(self, frames: Tensor, components: Tensor) -> Tensor:
        """Frames [T, D] -> scores [B, M, T], from each frame's shortlist of `components` [count, T] alone."""
        # Sorted by component, the pairs of a frame and a component make one product for each component.
        sorted_components, order = components.flatten().sort()
        unsort = order.argsort()
        moments = self.basis.expand(frames[order % len(frames)], self.dtype)
        frames_per_component = sorted_components.bincount(minlength=self.n_components)
        moments_by_component = moments.split(frames_per_component.tolist(), 1)

        costs = moments.new_empty(self.n_bounds, self.n_models, len(frames))
        for first in range(0, self.n_models, SHORTLIST_MODELS):
            models = slice(first, first + SHORTLIST_MODELS)
            for bound, distances in enumerate(self._distances_by_component(self.table[models], moments_by_component)):
                by_frame = distances.gather(1, unsort.expand_as(distances))
                costs[bound, models] = self.membership.cost(by_frame.view(-1, *components.shape))
        return costs.neg_()

    def _distances_by_component(self, table: Tensor, moments_by_component: Iterable[Tensor]) -> Iterator[Tensor]:
        """B scaled distances [M, pairs]: from each component of the table [M, C, columns] to its frames, in turn."""
        by_component = []
        for component, moments in zip(table.unbind(1), moments_by_component, strict=True):
            if moments.numel() > 0:
                by_component.append(self.distances(component, moments))
        for pieces in zip(*by_component, strict=True):
            yield torch.cat(pieces, 1)


@full_precision
def mean_scores(bank: Bank, utterances: Iterable[Tensor], ubm: Bank | None = None, top: int = 0) -> Tensor:
    """Each utterance's mean frame score, [U, M, B]. Given a `ubm`, over its `top` best components for each frame."""
    length = bank.chunk_length if ubm is None else max(SHORTLIST_MIN_FRAMES, SHORTLIST_PAIRS // top)

    def score_chunk(pieces: dict[int, Tensor]) -> dict[int, Tensor]:
        frames = torch.cat(list(pieces.values())).to(bank.device)
        scores = bank(frames) if ubm is None else bank.shortlisted(frames, ubm.best_components(frames, top))
        return dict(zip(pieces, scores.split([len(piece) for piece in pieces.values()], -1), strict=True))

    totals: dict[int, Tensor] = {}
    n_frames: Counter[int] = Counter()
    with own_threads(bank.device):
        for scores_by_utterance in map_in_threads(score_chunk, _pack(utterances, length)):
            for utterance, scores in scores_by_utterance.items():
                total = scores.sum(-1).double()
                totals[utterance] = totals[utterance] + total if utterance in totals else total
                n_frames[utterance] += scores.shape[-1]
    divisors = torch.tensor(list(n_frames.values()), device=bank.device)
    return torch.stack(list(totals.values())).mT / divisors[:, None, None]


def _pack(utterances: Iterable[Tensor], length: int) -> Iterator[dict[int, Tensor]]:
    """Cuts and joins the utterances into chunks of `length` frames. A chunk is its pieces, by utterance index."""
    pieces: dict[int, Tensor] = {}
    room = length
    for index, utterance in enumerate(utterances):
        rest = as_tensor(utterance)
        if len(rest) == 0:
            raise ValueError(f"utterance {index} has no frames")
        while len(rest) > 0:
            pieces[index] = rest[:room]
            rest = rest[room:]
            room -= len(pieces[index])
            if room == 0:
                yield pieces
                pieces = {}
                room = length
    if pieces:
        yield pieces
