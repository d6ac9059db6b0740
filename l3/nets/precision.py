"""Networks run in 16 bits where the hardware makes that faster."""

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Say whether bfloat16 is native. Where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def fast_precision(device: torch.device) -> torch.autocast:
    """Autocast training to bfloat16 if the hardware has it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Return the type for a frozen network. With no gradients to underflow, float16 will do."""
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32
