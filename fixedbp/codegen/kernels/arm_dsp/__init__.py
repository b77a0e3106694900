"""Arm's DSP instructions, as on the Cortex-M4, M7 and M33."""

from fixedbp.codegen.kernels.arm_dsp.convolution import convolution
from fixedbp.codegen.kernels.arm_dsp.depthwise import depthwise
from fixedbp.codegen.kernels.arm_dsp.elementwise import add, mul
from fixedbp.codegen.kernels.arm_dsp.pool import pool
from fixedbp.codegen.kernels.arm_dsp.smlad import Smlad
from fixedbp.codegen.kernels.arm_dsp.smlal import smlal
from fixedbp.codegen.kernels.arm_dsp.sxtab16 import Sxtab16
from fixedbp.codegen.kernels.arm_dsp.winograd import winograd
from fixedbp.codegen.shared.kernel import by_kind
from fixedbp.codegen.shared.matrix import tuned_matrices

kernels = by_kind(
    weighted=[tuned_matrices(Sxtab16, Smlad), convolution, depthwise, smlal, winograd],
    add=[add],
    mul=[mul],
    pool=[pool],
)
