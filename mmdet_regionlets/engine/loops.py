import itertools
from collections.abc import Iterator
from typing import Any

from mmdet.registry import LOOPS
from mmengine.dataset import InfiniteSampler
from mmengine.runner import IterBasedTrainLoop


@LOOPS.register_module()
class SeekingIterLoop(IterBasedTrainLoop):
    """``IterBasedTrainLoop`` that resumes by skipping indices, where mmengine's loads every past batch."""

    def __init__(self, runner: Any, dataloader: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(runner, dataloader, *args, **kwargs)
        self._loader_cfg = dataloader

    def run(self) -> Any:
        if self._iter and isinstance(self._loader_cfg, dict):
            # mmengine starts by drawing one item for each step done.
            self.dataloader_iterator = itertools.chain(itertools.repeat(None, self._iter), self._remaining_batches())
        return super().run()

    def _remaining_batches(self) -> Iterator[Any]:
        # A new loader, with the checkpoint's seed: the first has prefetched, and its batch sampler holds state.
        cfg = {**self._loader_cfg, 'dataset': self.dataloader.dataset}
        loader = self.runner.build_dataloader(cfg, seed=self.runner.seed)
        batches = loader.batch_sampler
        if isinstance(batches.sampler, InfiniteSampler):
            batches.sampler.indices = itertools.islice(batches.sampler.indices, self._iter * batches.batch_size, None)
        for epoch in itertools.count(-(-self._iter // len(loader))):  # A finite sampler goes on with a new epoch.
            batches.sampler.set_epoch(epoch)
            yield from loader
