"""Frames against many mixtures at once."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from .memberships import Membership
from .moments import CHUNK_CELLS, Basis, Frames, as_tensor, chunk_length, chunks
from .parameters import Distance
from .precision import full_precision
from .product import ONEDNN_ALIGNMENT, product

# Pairs of a frame and a component at once. With fewer, each component's share makes too small a product.
SHORTLIST_COLUMNS = 1 << 16
SHORTLIST_MODELS = 64


class Bank:
    """M mixtures of C components, ready to score: `bank(frames)` is [k, M, T].

    A score is minus the membership rule's cost: the log-likelihood for a mixture, minus the distortion for a
    codebook. Here k is 1; type-2 banks give two bounds.
    """

    width = 1

    def __init__(self, distance: Distance, membership: Membership, centre: Tensor, dtype: torch.dtype) -> None:
        self.membership = membership
        self.basis = Basis.about(centre, distance.full)
        self.dtype = self.basis.precision_for(distance, dtype)
        self.table = self.tabulate(distance).to(self.dtype)  # [M, C, columns]

    def tabulate(self, distance: Distance) -> Tensor:
        return self.basis.coefficients(distance) * self.membership.scale

    def distances(self, table: Tensor, moments: Tensor) -> Iterable[Tensor]:
        """Rows of the table [N, columns] and moments [size, T] -> k scaled distances [N, T]."""
        return [product(table, moments)]

    @full_precision
    def __call__(self, frames: Tensor) -> Tensor:
        n_models, n_components, _ = self.table.shape
        count = len(frames)
        if self.table.numel() > 1 << 15:
            # Few distinct shapes, so that oneDNN's compiled kernels are reused.
            frames = torch.cat([frames, frames[-1:].expand(-count % ONEDNN_ALIGNMENT, -1)])
        moments = self.basis.expand(frames, self.dtype)
        scores = moments.new_empty(self.width, n_models, len(frames))
        cells = CHUNK_CELLS.get(frames.device.type, CHUNK_CELLS["cuda"])
        group = max(1, cells // (n_components * len(frames)))
        for first in range(0, n_models, group):
            table = self.table[first : first + group].flatten(0, 1)
            for bound, distances in zip(scores, self.distances(table, moments), strict=True):
                bound[first : first + group] = self.membership.cost(distances.view(-1, n_components, len(frames)))
        return scores[..., :count].neg_()

    @full_precision
    def shortlisted(self, frames: Tensor, components: Tensor) -> Tensor:
        """As a call, but over each frame's `components` [n, T] alone."""
        n_models, n_components, _ = self.table.shape
        chosen, order = components.flatten().sort()
        moments = self.basis.expand(frames[order % len(frames)], self.dtype)
        columns = moments.split(chosen.bincount(minlength=n_components).tolist(), 1)
        scores, places = moments.new_empty(self.width, n_models, len(frames)), order.argsort()
        for first in range(0, n_models, SHORTLIST_MODELS):
            tables = self.table[first : first + SHORTLIST_MODELS].unbind(1)
            parts = [self.distances(table, own) for table, own in zip(tables, columns, strict=True) if own.numel()]
            for bound, pieces in zip(scores, zip(*parts, strict=True), strict=True):
                distances = torch.cat(pieces, 1)
                distances = distances.gather(1, places.expand_as(distances)).view(-1, *components.shape)
                bound[first : first + SHORTLIST_MODELS] = self.membership.cost(distances)
        return scores.neg_()

    @full_precision
    def best_components(self, frames: Tensor, count: int) -> Tensor:
        """The first model's `count` nearest components, [count, T]."""
        nearest = []
        for chunk in frames.split(self.chunk_length):
            distances = next(iter(self.distances(self.table[0], self.basis.expand(chunk, self.dtype))))
            nearest.append(distances.T.contiguous().topk(count, largest=self.membership.scale < 0).indices)
        return torch.cat(nearest).T

    @property
    def chunk_length(self) -> int:
        return chunk_length(max(self.table.shape[0] * self.table.shape[1], self.basis.size), self.table.device)

    def frame_scores(self, frames: Frames) -> Tensor:
        """[k, M, T] for any number of frames."""
        parts = [self(chunk) for chunk in chunks(frames, self.chunk_length, self.table.device)]
        return torch.cat(parts, -1) if parts else self.table.new_empty(self.width, len(self.table), 0)


def mean_scores(bank: Bank, utterances: Iterable[Tensor], guide: Bank | None = None, top: int = 0) -> Tensor:
    """Each utterance's mean frame score, [U, M, k]. With `top`, over the `guide`'s best components only."""
    device, length = bank.table.device, max(256, SHORTLIST_COLUMNS // top) if top else bank.chunk_length
    lengths: list[int] = []
    parts: list[Tensor] = []
    for frames, owners in _pack(utterances, length, lengths):
        frames = frames.to(device)
        scores = bank.shortlisted(frames, guide.best_components(frames, top)) if guide and top else bank(frames)
        for owner, piece in zip(owners, scores.split(list(owners.values()), -1), strict=True):
            total = piece.sum(-1).double()
            if owner == len(parts):
                parts.append(total)
            else:
                parts[owner] += total
    return torch.stack(parts).mT / torch.tensor(lengths, device=device)[:, None, None]


def _pack(utterances: Iterable[Tensor], length: int, lengths: list[int]) -> Iterator[tuple[Tensor, dict[int, int]]]:
    """Chunks of `length` frames, each with how many belong to which utterance. Fills in `lengths`."""
    pieces: dict[int, Tensor] = {}
    room = length
    for owner, utterance in enumerate(utterances):
        rest = as_tensor(utterance)
        if not len(rest):
            raise ValueError(f"utterance {owner} has no frames")
        lengths.append(len(rest))
        while len(rest):
            pieces[owner], rest = rest[:room], rest[room:]
            room -= len(pieces[owner])
            if not room:
                yield torch.cat(list(pieces.values())), {key: len(piece) for key, piece in pieces.items()}
                pieces, room = {}, length
    if pieces:
        yield torch.cat(list(pieces.values())), {key: len(piece) for key, piece in pieces.items()}
