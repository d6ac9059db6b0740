"""The convolutional encoder and decoder of Locatello et al. 2020, for 64-pixel images."""

from torch import Tensor, nn
from torch.nn import functional as F

IMAGE_SIZE = 64
CHANNELS, SIDE = 64, 4
MAP_VALUES = CHANNELS * SIDE * SIDE


def unit_pixels(frames: Tensor) -> Tensor:
    """(B, H, W, 3) uint8 as (B, 3, H, W) in [0, 1]. Channels stay last in memory, for speed."""
    return frames.permute(0, 3, 1, 2) / 255


def pixel_loss(logits: Tensor, pixels: Tensor) -> Tensor:
    """Binary cross-entropy, summed over an image and averaged over the batch."""
    # In the order of memory, which spares the loss a transposed copy each way.
    logits, pixels = logits.float().permute(0, 2, 3, 1), pixels.permute(0, 2, 3, 1)
    return F.binary_cross_entropy_with_logits(logits, pixels, reduction="sum") / len(pixels)


class ImageEncoder(nn.Module):
    """(B, 3, 64, 64) in [0, 1] to (B, 16, 64): the cells of a 4 by 4 map."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 32, 4, 2, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 32, 4, 2, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 64, 2, 2),
            nn.ReLU(inplace=True),
            nn.Conv2d(64, CHANNELS, 2, 2),
            nn.ReLU(inplace=True),
        )
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(pixels).permute(0, 2, 3, 1).flatten(1, 2)


class ImageDecoder(nn.Module):
    """(B, 1024) or (B, 16, 64) to (B, 3, 64, 64) logits."""

    def __init__(self) -> None:
        super().__init__()
        last = nn.Conv2d(32, 3 * 4, 2, padding=1)
        self.layers = nn.Sequential(
            nn.ConvTranspose2d(CHANNELS, 64, 4, 2, 1),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(64, 32, 4, 2, 1),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(32, 32, 4, 2, 1),
            nn.ReLU(inplace=True),
            # With the crop below, the reference's last transposed convolution (3 channels, kernel
            # 4, stride 2) in a form that a CPU runs faster.
            last,
            nn.PixelShuffle(2),
        )
        # Torch's own start fades the signal layer by layer, which wastes much of a short run.
        for layer in self.layers:
            if isinstance(layer, nn.ConvTranspose2d):
                nn.init.normal_(layer.weight, std=(2 / (4 * layer.in_channels)) ** 0.5)
        # Four neighbouring pixels start alike, so there is no chequerboard to unlearn.
        nn.init.kaiming_normal_(last.weight)
        last.weight.data = last.weight.data[::4].repeat_interleave(4, dim=0)

    def forward(self, cells: Tensor) -> Tensor:
        maps = cells.reshape(-1, SIDE, SIDE, CHANNELS).permute(0, 3, 1, 2)
        return self.layers(maps)[:, :, 1:-1, 1:-1]
