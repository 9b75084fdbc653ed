import rushlight as torch
from rushlight.profiler import DeviceType, profile
from rushlight.utils.flop_counter import FlopCounterMode


def test_a_kernel_is_timed_on_its_stream():
    with profile(profile_memory=True) as profiler, torch.cuda.Stream() as stream:
        x = torch.ones(64, 64).cuda()
        with FlopCounterMode(display=False) as counter:
            y = x @ x
        assert stream.query()
    move, product = [event for event in profiler.events() if event.device_type is DeviceType.CUDA]
    assert (move.name, product.name) == ("move from cpu to cuda:0", "matmul")
    assert 0 < product.device_time_total <= product.cpu_time_total
    assert product.device_memory_usage == y.nbytes
    assert counter.get_total_flops() == 2 * 64**3
    assert "Self CUDA time total" in profiler.key_averages().table()
