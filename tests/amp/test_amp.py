import threading

import pytest

import rushlight as torch


@pytest.mark.parametrize(
    "statement",
    """f@f f[0]@f[0] f.half()@f f.double()@f.double() f.mv(f[0]) f.mm(f) torch.mm(f,f,out=f.clone()) h.sum() h.prod()
    torch.einsum('ij,jk',f,f) torch.einsum('ij,ij->ij',f,f) torch.tensordot(f,f,1) torch.cat([h,f]) F.linear(f,f,f[0])
    F.cross_entropy(h,torch.tensor([0,1])) F.mse_loss(h,f) F.softmax(h,1) F.layer_norm(h,(2,),f[0],f[0])
    F.batch_norm(h,f[0],f[0]) nn.BatchNorm1d(2)(h) nn.GroupNorm(1,2)(h) nn.Conv1d(2,2,1)(f) torch.linalg.inv(h)
    nn.LSTM(2,2)(f)[0].float() nn.GRU(2,2)(h) nn.GRU(2,2)(f) nn.RNN(2,2)(f) nn.LSTMCell(2,2)(h) nn.LSTMCell(2,2)(f)
    nn.GRUCell(2,2)(h,f) nn.LSTM(2,3,proj_size=2)(f) nn.LSTM(2,2)(nn.utils.rnn.pack_sequence([f,f[:1]]))[1]
    F.threshold(h,0.2499,0) torch.addr(f[0,0],h[0],h[0]) h.lu()[0]
    f.inner(f) f[0].inner(f[0]) torch.tensordot(f,f) torch.einsum(f,[0,1],f,[0,1],[0,1]) torch.linalg.matmul(f,f)
    F.pad(h,(1,1),'reflect') F.pad(h,(1,1))
    F.max_pool3d(h[None,None],1) F.max_pool3d(h[None,None],1,return_indices=True)
    F.lp_pool3d(h[None,None],2,1) F.local_response_norm(h[None,None],2) h.index_copy(0,torch.tensor([1,0]),f)
    nn.utils.spectral_norm(nn.Linear(2,2))(f) nn.utils.parametrizations.spectral_norm(nn.Linear(2,2)).weight
    nn.MultiheadAttention(2,1)(f,f,f) nn.TransformerEncoderLayer(2,1,4,0)(f)""".split(),
)
def test_ops_choose_pytorchs_precision(agrees, oracle, statement):
    if statement.startswith("nn.LSTM(2,2)(f)") and not oracle.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("on this processor PyTorch cannot run an LSTM in bfloat16")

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


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_a_slow_recurrent_state_keeps_growing(kind):
    layer, steps = getattr(torch.nn, kind)(1, 1), torch.zeros(600, 1)
    for parameter in layer.parameters():
        parameter.data.zero_()
    layer.bias_ih_l0.data.copy_(torch.tensor([0.0, 5, 1] if kind == "GRU" else [-5.0, 5, 1, 5]))
    with torch.autocast("cpu"):
        output = layer(steps)[0]
    assert (output - layer(steps)[0]).abs().max() < 2**-8


@pytest.mark.parametrize("cached", [True, False])
def test_a_weight_is_converted_once(cached):
    layer, hidden, saved = torch.nn.Linear(8, 8), torch.ones(1, 8, requires_grad=True), []
    keeping = torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each)
    with torch.autocast("cpu", cache_enabled=cached), keeping:
        layer(layer(layer(hidden)))
    assert len({each.data_ptr() for each in saved if each.numel() == 64}) == (1 if cached else 3)


@pytest.mark.parametrize("through_data", [False, True])
def test_a_converted_weight_is_never_stale(through_data):
    weight, results = torch.ones(1, 1, requires_grad=True), []
    optimizer = torch.optim.SGD([weight], lr=1)
    with torch.autocast("cpu"):
        for _ in range(3):
            with torch.no_grad():
                results.append((torch.ones(1, 1) @ weight).item())
            optimizer.zero_grad()
            (torch.ones(1, 1) @ weight).backward()
            weight.data.sub_(weight.grad) if through_data else optimizer.step()
    assert results == [1, 0, -1]


def test_its_settings_follow_pytorch(agrees):
    def program(torch):
        def state():
            product = torch.ones(1, 1) @ torch.ones(1, 1)
            flags = torch.is_autocast_enabled("cpu"), torch.is_autocast_cache_enabled()
            return product, str(torch.get_autocast_dtype("cpu")), flags

        with torch.autocast("cpu", torch.float16), torch.autocast("cpu", enabled=False):
            seen = [state(), torch.autocast("cpu")(state)()]
            torch.set_autocast_enabled("cpu", True)
            seen.append(state())
            torch.set_autocast_dtype("cpu", torch.bfloat16)
            torch.set_autocast_cache_enabled(False)
            seen.append(state())
        return [*seen, state()]

    agrees(program)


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
