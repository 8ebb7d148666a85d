"""The paper's correspondence loss."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from .gan import Gan
from .guide import Guide
from .transport import regress


def published_correspondence(
    guide: Guide, cells: list[Tensor], gan: Gan
) -> Callable[[tuple[Tensor, Tensor], Tensor], Tensor]:
    """Squared error between a cell's links and its image's, and between a paired cell's image and its partner.

    The user's loss is added. The result takes a batch's rows on each side, and their images.
    """
    domain_a, domain_b = guide.domains
    columns = [*range(guide.n_markers), *range(guide.n_markers + guide.n_anchors, len(guide.weights))]
    links = [domain_a.standardise(guide.a[:, columns]), domain_b.standardise(guide.b[:, columns])]
    readers = [
        regress(x, torch.cat([own, domain.custom], 1), domain.mass, 1e-3)
        for x, own, domain in zip(cells, links, guide.domains, strict=True)
    ]
    pairs = torch.stack([x[paired] for x, paired in zip(cells, guide.knowledge.pairs.T, strict=True)])

    def loss(rows: tuple[Tensor, Tensor], crossed: Tensor) -> Tensor:
        as_b, as_a = (crossed[side] @ readers[1 - side][0] + readers[1 - side][1] for side in (0, 1))
        total, n = crossed.new_zeros(()), len(columns)
        if n:
            total = total + mse_loss(as_b[:, :n], links[0][rows[0]]) + mse_loss(as_a[:, :n], links[1][rows[1]])
        if pairs.shape[1]:
            total = total + 2 * mse_loss(gan.generate(pairs), pairs.flip(0))
        if own := guide.knowledge.loss:
            total = total + own(domain_a.custom[rows[0]], as_b[:, n:]).mean()
            total = total + own(as_a[:, n:], domain_b.custom[rows[1]]).mean()
        return total

    return loss
