"""These are the encoder and decoder of Locatello et al. 2020, for images of 64 pixels."""

from torch import Tensor, nn

from l3.nets.losses import binary_cross_entropy

IMAGE_SIZE = 64
CHANNELS, SIDE = 64, 4
MAP_VALUES = CHANNELS * SIDE * SIDE


def unit_pixels(frames: Tensor) -> Tensor:
    """Convert (B, H, W, 3) uint8 frames to (B, 3, H, W) in [0, 1].

    The channels stay last in memory, which is faster.
    """
    return frames.permute(0, 3, 1, 2) / 255


def pixel_loss(logits: Tensor, pixels: Tensor) -> Tensor:
    """Return the binary cross-entropy, summed over each image and averaged over the batch."""
    # Both are put in memory order, which saves a transposed copy in each pass.
    logits, pixels = logits.float().permute(0, 2, 3, 1), pixels.permute(0, 2, 3, 1)
    return binary_cross_entropy(logits, pixels).sum() / len(pixels)


class ImageEncoder(nn.Module):
    """This encodes (B, 3, 64, 64) pixels in [0, 1] as (B, 16, 64), the cells of a 4 by 4 map."""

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
    """This decodes (B, 1024) or (B, 16, 64) features to (B, 3, 64, 64) logits."""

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
            # With the crop in `forward`, these equal the reference's last transposed convolution
            # (3 channels, kernel 4, stride 2), and run faster on a CPU.
            last,
            nn.PixelShuffle(2),
        )
        # Torch's default initialisation shrinks the signal in each layer, which slows a short run.
        for layer in self.layers:
            if isinstance(layer, nn.ConvTranspose2d):
                nn.init.normal_(layer.weight, std=(2 / (4 * layer.in_channels)) ** 0.5)
        # Four neighbouring pixels start alike, so there is no chequerboard to unlearn.
        nn.init.kaiming_normal_(last.weight)
        last.weight.data = last.weight.data[::4].repeat_interleave(4, dim=0)

    def forward(self, cells: Tensor) -> Tensor:
        maps = cells.reshape(-1, SIDE, SIDE, CHANNELS).permute(0, 3, 1, 2)
        return self.layers(maps)[:, :, 1:-1, 1:-1]
