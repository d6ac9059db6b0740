"""These are torch's optimisers, without the hooks that only `torch.compile` needs.

The hooks import torch's compiler at the first use of any optimiser, which takes as long as
importing torch. l3 compiles nothing, and the arithmetic is the same without them.
"""

from inspect import unwrap

import torch
from torch import optim


class _Uncompiled(optim.Optimizer):
    add_param_group = unwrap(optim.Optimizer.add_param_group)
    zero_grad = unwrap(optim.Optimizer.zero_grad)
    state_dict = unwrap(optim.Optimizer.state_dict)
    load_state_dict = unwrap(optim.Optimizer.load_state_dict)


class Adam(_Uncompiled, optim.Adam):
    step = torch.no_grad()(unwrap(optim.Adam.step))


class AdamW(_Uncompiled, optim.AdamW):
    step = torch.no_grad()(unwrap(optim.AdamW.step))


class LBFGS(_Uncompiled, optim.LBFGS):
    pass
