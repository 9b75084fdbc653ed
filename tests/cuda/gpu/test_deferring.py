"""`compile` and `capture` on a GPU."""

import pytest

import rushlight as torch
from rushlight._dispatch import deferring

pytestmark = pytest.mark.usefixtures("small_launches_wait")


@pytest.mark.parametrize("policy", [torch.compile, torch.capture])
def test_training_gives_eagers_losses(policy):
    def losses(wrap):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Dropout()).cuda()
        optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)

        @wrap
        def step(x):
            optimizer.zero_grad()
            (loss := (model(x.cuda()) - 1).square().sum()).backward()
            optimizer.step()
            return loss.detach()

        return [step(torch.randn(3, 4)).item() for _ in range(5)]

    assert losses(policy) == losses(lambda function: function)


def test_events_and_streams_come_after_what_has_waited():
    def function(x):
        y = x * 2 + 1
        done = torch.cuda.current_stream().record_event()
        with torch.cuda.stream(side := torch.cuda.Stream()):
            side.wait_event(done)
            z = y * 3
        side.synchronize()
        assert z.tolist() == [9, 9]

    text = torch.compiler.explain(function, torch.ones(2, device="cuda"))
    assert "2 launches in 1, ended by a stream or an event" in text
    assert text.count("Segment") == 1
    assert deferring.least[0] > 2**32
