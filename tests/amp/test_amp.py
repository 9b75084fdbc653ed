import threading

import pytest

import rushlight as torch


@pytest.mark.parametrize(
    "statement",
    """f@f f[0]@f[0] f.half()@f f.double()@f.double() f.mv(f[0]) f.mm(f) torch.mm(f,f,out=f.clone()) h.sum() h.prod()
    torch.einsum('ij,jk',f,f) torch.einsum('ij,ij->ij',f,f) torch.tensordot(f,f,1) torch.cat([h,f]) F.linear(f,f,f[0])
    F.cross_entropy(h,torch.tensor([0,1])) F.mse_loss(h,f) F.softmax(h,1) F.layer_norm(h,(2,),f[0],f[0])
    F.batch_norm(h,f[0],f[0]) nn.BatchNorm1d(2)(h) nn.GroupNorm(1,2)(h) nn.Conv1d(2,2,1)(f) torch.linalg.inv(h)
    nn.LSTM(2,2)(f)[0].float() nn.GRU(2,2)(h)[0].float() nn.LSTMCell(2,2)(h)[0].float()
    nn.MultiheadAttention(2,1)(f,f,f) nn.TransformerEncoderLayer(2,1,4,0)(f)""".split(),
)
def test_ops_choose_pytorchs_precision(agrees, statement):
    def program(torch):
        f = torch.tensor([[1.0, 0.5], [0.25, 2.0]])
        with torch.autocast("cpu"):
            return eval(
                statement, {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "f": f, "h": f.bfloat16()}
            )

    agrees(program, rtol=0.03, atol=0.03)


def test_products_inside_an_op_keep_their_precision():
    matrix = torch.tensor([[0.1, 0.7], [0.3, 0.9]])
    with torch.autocast("cpu"):
        inside = torch.matrix_exp(matrix)
    assert inside.equal(torch.matrix_exp(matrix))


def test_it_nests_and_holds_for_one_thread_and_device():
    def dtype(device="cpu"):
        return (torch.ones(1, 1, device=device) @ torch.ones(1, 1, device=device)).dtype

    seen = []
    with torch.autocast("cpu", torch.float16):
        thread = threading.Thread(target=lambda: seen.append(dtype()))
        thread.start()
        thread.join()
        seen += torch.autocast("cpu", enabled=False)(dtype)(), dtype("numpy"), dtype()
    assert [*seen, dtype()] == [torch.float32] * 3 + [torch.float16, torch.float32]


def test_a_custom_function_can_ask_for_float32(agrees):
    def program(torch):
        class Square(torch.autograd.Function):
            @staticmethod
            @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
            def forward(ctx, x):
                return x @ x

            @staticmethod
            @torch.amp.custom_bwd(device_type="cpu")
            def backward(ctx, grad):
                return grad @ grad

        x = torch.ones(2, 2, requires_grad=True)
        with torch.autocast("cpu"):
            result = Square.apply(x @ x)
        result.sum().backward()
        return result, x.grad

    agrees(program)


def test_scaled_training_follows_pytorch(agrees):
    def program(torch):
        model, x = torch.nn.Linear(4, 2), torch.randn(8, 4)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        scaler, history = torch.amp.GradScaler("cpu", init_scale=2.0**22, growth_interval=2), []
        for _ in range(14):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.float16):
                loss = model(x).float().square().mean()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
            history.append((loss, scaler.state_dict()))
        return history

    agrees(program, rtol=0.01)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_it_warns_and_stands_aside():
    with pytest.warns(UserWarning, match="Disabling"):
        scaler, context = torch.cuda.amp.GradScaler(), torch.cuda.amp.autocast()
    with context:
        assert (scaler.scale(3), torch.is_autocast_enabled()) == (3, False)
