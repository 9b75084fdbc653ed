import copy

import pytest

import rushlight
from rushlight._dispatch.interpreters import Interpreter


def evaluated(torch, source, **names):
    return eval(source, {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "copy": copy, **names})


@pytest.mark.parametrize(
    "source",
    """x x[0,0] x[:0] x.long() nn.Parameter(x)*2 f'{x.sum()}' x.untyped_storage() x+torch.tensor(2.0,device='cpu')
    copy.deepcopy(x) x[m] torch.linspace(x.sum(),1,3) torch.Tensor([1,2]) torch.nonzero_static(x,size=4)
    x.normal_(generator=torch.default_generator) torch.poisson(x) torch.randperm(3) nn.init.sparse_(x,0.5)
    nn.init.trunc_normal_(x) nn.LazyLinear(2)(x).detach() nn.Linear(1,1,device='cpu').to('meta').bias
    nn.utils.skip_init(nn.Linear,2,3).weight.device""".split(),
)
def test_it_prints_as_pytorch_and_draws_nothing(agrees, source):
    def program(torch):
        mask = torch.tensor([True, False])
        with torch.device("meta"):
            result = evaluated(torch, source, x=torch.ones(2, 3), m=mask)
        return repr(result), torch.rand(1)

    agrees(program)


@pytest.mark.parametrize(
    "source", "x.sum().item() bool(x.sum()) x.tolist() x.cpu() x.numpy() x[x>0] x.nonzero()".split()
)
def test_there_is_no_value_to_read(agrees, source):
    agrees(lambda torch: evaluated(torch, source, x=torch.ones(2, device="meta")), raises=True)


class Work(Interpreter):
    launches = 0

    def launch(self, plan, outputs, inputs):
        self.launches += 1
        super().launch(plan, outputs, inputs)

    def access(self, purpose, array, proceed):
        assert purpose == "check" or array._spec.numel < 10
        return super().access(purpose, array, proceed)


@pytest.mark.parametrize(
    "source",
    """F.interpolate(x[None],scale_factor=1.5) F.interpolate(x[None,None],3,mode='bicubic',antialias=True)
    F.adaptive_avg_pool1d(x,n-1) F.adaptive_max_pool1d(x,n-1) F.avg_pool1d(x,3,1,1,count_include_pad=False)
    F.pad(x,(n-1,1),'reflect') torch.cdist(x,x) torch.pdist(x) x.masked_scatter(x>0,x) F.rrelu(x,training=True)
    x.index_put((x>0,),x.flatten()) F.multi_margin_loss(x,i) F.multilabel_margin_loss(x,x.long()) F.embedding_bag(i,x,i)
    x.repeat_interleave(i,0,output_size=n) x*F.one_hot(i,n) x*torch.histc(x.detach(),n) x.matrix_exp() x.det()
    torch.cov(x) torch.combinations(x[0]) x[0][torch.tril_indices(n,n,device=x.device)] x.quantile(x[0],1)""".split(),
)
def test_work_does_not_grow_with_size(source):
    def run(device, n):
        x = rushlight.full((n, n), 0.5, device=device, requires_grad=True)
        i = rushlight.zeros(n, dtype=rushlight.long, device=device) + ("repeat" in source)
        result = evaluated(rushlight, source, x=x, i=i, n=n)
        result.sum().backward()
        return result.shape, result.dtype, x.grad.shape

    assert run("meta", 4) == run("cpu", 4)
    with Work() as work:
        run("meta", 10**4)
    assert work.launches < 500


def test_whoever_else_has_a_parameter_keeps_its_values():
    layer = rushlight.nn.Linear(2, 2)
    weight, values = layer.weight, layer.weight.tolist()
    assert layer.to("meta").weight.is_meta
    assert layer.to_empty(device="cpu").weight.is_cpu
    assert weight.tolist() == values


def test_only_assigning_loads_values():
    layer, saved = rushlight.nn.BatchNorm1d(2, device="meta"), dict(rushlight.nn.BatchNorm1d(2).state_dict())
    del saved["num_batches_tracked"]
    with pytest.warns(UserWarning, match="assign=True"):
        layer.load_state_dict(saved)
    layer.load_state_dict(saved, assign=True)
    assert [each.tolist() for each in layer.state_dict().values()] == [[1, 1], [0, 0], [0, 0], [1, 1], 0]
