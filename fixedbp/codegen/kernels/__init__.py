"""The ways to sum a layer. Kernels only accumulate, so none can change a result."""

from fixedbp.codegen.kernels import avr, dot, dsp, lanes, shifted

KERNELS = {
    kernel.name: kernel
    for kernel in (
        dot.DOT,
        lanes.ADD_LANES,
        lanes.MULTIPLY_LANES,
        shifted.SHIFTED,
        dsp.SXTAB16,
        dsp.SMLAD,
        avr.AVR,
    )
}
