"""Training uses lower precision where that is faster. Predictions stay in float32."""

import torch


def fast_precision(device: torch.device) -> torch.autocast:
    """Autocast to bfloat16 if the hardware has it. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
