mod compile;
mod on_cpu;
mod on_gpu;
