import itertools
from typing import Any

from mmdet.registry import LOOPS
from mmengine.dataset import InfiniteSampler
from mmengine.runner import IterBasedTrainLoop


@LOOPS.register_module()
class SeekingIterLoop(IterBasedTrainLoop):
    """``IterBasedTrainLoop`` that resumes by skipping indices, where mmengine's loads every past batch."""

    def run(self) -> Any:
        if self._iter:
            self.dataloader_iterator = itertools.chain(itertools.repeat(None, self._iter), self._remaining_batches())
        return super().run()  # It starts by drawing one item for each step done.

    def _remaining_batches(self) -> Any:
        batches = self.dataloader.batch_sampler
        sampler = batches.sampler
        sampler.seed = self.runner.seed  # The checkpoint's.
        if isinstance(sampler, InfiniteSampler):
            sampler.indices = itertools.islice(sampler._indices_of_rank(), self._iter * batches.batch_size, None)
            return iter(self.dataloader)

        def epochs() -> Any:  # A finite sampler goes on with a new epoch.
            for epoch in itertools.count(-(-self._iter // len(self.dataloader))):
                sampler.set_epoch(epoch)
                yield from self.dataloader

        return epochs()
