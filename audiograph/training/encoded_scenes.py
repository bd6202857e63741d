"""Scenes that a frozen frame encoder has encoded once. The arms of a study share them through the cache."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from audiograph import __version__
from audiograph.models.checkpoint import save_tensors
from audiograph.models.classifier import Nodes
from audiograph.runtime.files import cache_folder, digest
from audiograph.training.examples import Batch
from audiograph.training.scene_examples import SceneExamples


class EncodedScenes(SceneExamples):
    def draw_from(self, items: np.ndarray, rooms: Sequence[Path], training: bool) -> None:
        super().draw_from(items, rooms, training)
        if not training:  # held-out scenes are mixed afresh
            return
        recipe, encoder = self.recipe, self.model.frame_encoder.eval()
        weights = hashlib.sha256(save({name: part.cpu().contiguous() for name, part in encoder.state_dict().items()}))
        settings = recipe.model_dump(include={"seed", "audio", "encoder", "augment", "scenes", "sources"})
        settings["version"] = __version__  # a release may mix scenes otherwise
        key = digest(self.corpus.digest, items.tolist(), weights.hexdigest(), settings, recipe.train.balance)
        path = cache_folder() / "scenes" / f"{key}.safetensors"
        try:
            tensors = load_file(path)
        except (OSError, SafetensorError):
            save_tensors(path, tensors := self.encode(items))
        self.encoded = {name: part.to(self.index_device) for name, part in tensors.items()}

    @torch.no_grad()
    def encode(self, items: np.ndarray) -> dict[str, Tensor]:
        parts = []
        for frames, shares, marks in self.seeded_scenes(items, self.recipe.scenes.count or 0, self.recipe.seed + 1):
            x, audible = self.model.nodes(frames)
            parts.append([part.cpu() for part in (x.half(), audible, shares, marks.to(torch.int8))])
        return dict(zip(("x", "audible", "shares", "marks"), map(torch.cat, zip(*parts, strict=True)), strict=True))

    def training_batch(self, indices: Tensor) -> Batch:
        rows = torch.randint(len(self.encoded["x"]), indices.shape, device=self.index_device)
        x, audible, shares, marks = (
            self.encoded[name][rows].to(self.device) for name in ("x", "audible", "shares", "marks")
        )
        return Batch((Nodes(x.float(), audible),), shares, marks.float())
