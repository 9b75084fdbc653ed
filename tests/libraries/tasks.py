"""A short piece of real work for each library. It is ordinary PyTorch code, and returns what is to be compared.

A task's name begins with the library's module, up to a double underscore. It may write in the current directory.
"""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

SENTENCES = ["The bridge opened in spring.", "A new river crossing is finished.", "Add the flour to the eggs."]
TOKENS = torch.arange(3, 19).view(2, 8)


def perceptron():
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 3))


def examples(count=64):
    return torch.randn(count, 8), torch.randint(3, (count,))


def batches():
    return DataLoader(TensorDataset(*examples()), batch_size=16, shuffle=True)


def weight_of(module):
    return sum(each.detach().abs().sum() for each in module.parameters())


def fractal(depth=40):
    return Image.effect_mandelbrot((96, 64), (-2, -1, 1, 1), depth).convert("RGB")


def language_model(kind, **sizes):
    from transformers import AutoConfig, AutoModelForCausalLM

    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2} | sizes
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, pad_token_id=0, **heads, **sizes))


def transformers__pipeline():
    from transformers import pipeline

    judge = pipeline("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    return [[each["label"], each["score"]] for each in judge(["What a fine day.", "The install took for ever."])]


def transformers__generate():
    from transformers import pipeline

    write = pipeline("text-generation", "distilbert/distilgpt2", max_new_tokens=6)
    ways = {"do_sample": False}, {"do_sample": False, "num_beams": 2}, {"do_sample": True, "top_p": 0.8}
    return [write("The oldest bridge in the town", **way)[0]["generated_text"] for way in ways]


def transformers__architectures():
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    results = []
    for model in language_model("qwen3_moe", **experts), language_model("gemma2"), language_model("mamba"):
        (loss := model(TOKENS, labels=TOKENS).loss).backward()
        results += [loss, model.get_input_embeddings().weight.grad.abs().sum()]
    model = language_model("mistral").eval()
    return results, model.generate(TOKENS, max_new_tokens=3, do_sample=False, cache_implementation="static")


def peft__trainer():
    from peft import LoraConfig, get_peft_model
    from transformers import Trainer, TrainingArguments

    model = get_peft_model(language_model("llama"), LoraConfig(task_type="CAUSAL_LM", r=4, use_dora=True))
    settings = TrainingArguments("run", max_steps=3, learning_rate=0.01, use_cpu=True, report_to="none")
    rows = [{"input_ids": row, "labels": row} for row in TOKENS.tolist()]
    return Trainer(model, settings, train_dataset=rows).train().training_loss, weight_of(model.merge_and_unload())


def accelerate():
    from accelerate import Accelerator, init_empty_weights, load_checkpoint_and_dispatch

    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=2), perceptron()
    model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters()), batches())
    for x, y in loader:
        with accelerator.accumulate(model):
            accelerator.backward(F.cross_entropy(model(x), y))
            optimizer.step()
            optimizer.zero_grad()
    accelerator.save_model(model, "saved")
    with init_empty_weights():
        empty = perceptron()
    places = {"0": "cpu", "1": "cpu", "2": "disk"}
    return load_checkpoint_and_dispatch(empty, "saved", places, offload_folder="offloaded")(torch.ones(8))


def sentence_transformers():
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    vectors = model.encode(SENTENCES)
    return model.similarity(vectors, vectors)[0]


def timm():
    import timm.optim

    model = timm.create_model("test_vit", num_classes=3)
    image = timm.data.create_transform(160)(fractal())
    optimizer = timm.optim.create_optimizer_v2(model, "lamb", lr=0.01)
    model(image[None]).square().sum().backward()
    optimizer.step()
    return model(image[None])


def lightning():
    from lightning.pytorch import LightningModule, Trainer, callbacks

    class Classifier(LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = perceptron()

        def training_step(self, batch):
            return F.cross_entropy(self.layers(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1, momentum=0.9)

    trainer = Trainer(max_epochs=2, logger=False, callbacks=[callbacks.ModelPruning("l1_unstructured", amount=0.2)])
    trainer.fit(Classifier(), batches())
    return weight_of(Classifier.load_from_checkpoint(trainer.checkpoint_callback.best_model_path))


def torchmetrics():
    from torchmetrics import AUROC, CohenKappa, MetricCollection

    metrics = MetricCollection([AUROC("multiclass", num_classes=3), CohenKappa("multiclass", num_classes=3)])
    for x, y in batches():
        metrics(x[:, :3].softmax(1), y)
    return list(metrics.compute().values())


def skorch():
    from skorch import NeuralNetClassifier

    x, y = (each.numpy() for each in examples())
    net = NeuralNetClassifier(perceptron(), criterion=nn.CrossEntropyLoss, max_epochs=3, verbose=0)
    return net.fit(x, y).predict_proba(x[:2])


def kornia():
    import kornia

    images = torch.rand(2, 3, 32, 32, requires_grad=True)
    warped = kornia.augmentation.RandomAffine(30, p=1.0)(kornia.color.rgb_to_hsv(images))
    (loss := kornia.filters.laplacian(warped, 3).abs().mean()).backward()
    return loss, images.grad.abs().mean()


def torch_geometric():
    from torch_geometric.data import Batch, Data
    from torch_geometric.nn import GIN, TransformerConv, global_max_pool

    graphs = Batch.from_data_list([Data(torch.randn(6, 4), torch.randint(6, (2, 12))) for _ in range(3)])
    features = TransformerConv(-1, 2)(GIN(4, 8, 2)(graphs.x, graphs.edge_index), graphs.edge_index)
    return global_max_pool(features, graphs.batch)


def torchinfo():
    from torchinfo import summary

    return str(summary(perceptron(), (4, 8), verbose=0))


def gpytorch():
    from gpytorch import distributions, kernels, likelihoods

    x = torch.linspace(0, 1, 20, dtype=torch.float64)
    prior = distributions.MultivariateNormal(torch.zeros_like(x), kernels.MaternKernel().double()(x))
    return likelihoods.GaussianLikelihood().double()(prior).log_prob(x.sin())


def pyro():
    import pyro.optim
    from pyro import distributions, infer

    def coin():
        bias = pyro.sample("bias", distributions.Beta(2.0, 2.0))
        with pyro.plate("tosses", 5):
            pyro.sample("heads", distributions.Bernoulli(bias), obs=torch.tensor([1.0, 1, 0, 1, 1]))

    fit = infer.SVI(coin, infer.autoguide.AutoNormal(coin), pyro.optim.Adam({"lr": 0.1}), infer.Trace_ELBO())
    return [fit.step() for _ in range(5)]


def botorch():
    from botorch.acquisition import qLogExpectedImprovement
    from botorch.models import SingleTaskGP

    x = torch.rand(10, 2, dtype=torch.float64)
    y = -(x - 0.5).norm(dim=1, keepdim=True)
    return qLogExpectedImprovement(SingleTaskGP(x, y), y.max())(0.9 * x[None, :2])


def captum():
    from captum.attr import DeepLift, IntegratedGradients, ShapleyValueSampling

    model, (x, _) = perceptron(), examples(2)
    return [method(model).attribute(x, target=1) for method in (IntegratedGradients, DeepLift, ShapleyValueSampling)]


def diffusers():
    from diffusers import DDIMPipeline, DDIMScheduler, UNet2DModel

    blocks = {"down_block_types": ["AttnDownBlock2D"], "up_block_types": ["AttnUpBlock2D"], "block_out_channels": [32]}
    DDIMPipeline(UNet2DModel(8, **blocks), DDIMScheduler()).save_pretrained("denoiser")
    return DDIMPipeline.from_pretrained("denoiser")(num_inference_steps=3, output_type="np").images.mean()


def ignite():
    from ignite import engine, metrics

    model, loader = perceptron(), batches()
    engine.create_supervised_trainer(model, torch.optim.Adam(model.parameters()), F.cross_entropy).run(loader, 2)
    evaluator = engine.create_supervised_evaluator(model, {"loss": metrics.Loss(F.cross_entropy)})
    return evaluator.run(loader).metrics["loss"]


def monai():
    from monai import data, losses, networks, transforms

    prepare = transforms.Compose([transforms.EnsureChannelFirst(channel_dim="no_channel"), transforms.Spacing(2.0)])
    volumes = next(iter(data.DataLoader(data.Dataset(list(torch.rand(2, 15, 15, 15)), prepare), batch_size=2)))
    model = networks.nets.UNet(3, 1, 1, (4, 8), (2,))
    losses.DiceLoss(sigmoid=True)(model(volumes), volumes.round()).backward()
    return volumes[0].affine, next(model.parameters()).grad.abs().sum()


def opacus():
    from opacus import PrivacyEngine

    model = perceptron()
    model, optimizer, loader = PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), 0.1),
        data_loader=batches(),
        noise_multiplier=1.0,
        max_grad_norm=1.0,
    )
    for x, y in loader:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    return weight_of(model)


def open_clip():
    from open_clip import CLIP, ClipLoss, image_transform, tokenize

    model = CLIP(16, {"layers": 1, "width": 64, "image_size": 32}, {"layers": 1, "width": 32, "heads": 2})
    images = torch.stack([image_transform(32, is_train=False)(fractal(depth)) for depth in (5, 20, 80)])
    return ClipLoss()(*model(images, tokenize(SENTENCES)))


def pytorch_metric_learning():
    from pytorch_metric_learning import losses, miners

    x, y = examples(32)
    pairs = miners.MultiSimilarityMiner()(x, y)
    return losses.TripletMarginLoss()(x, y, pairs), losses.ArcFaceLoss(3, 8)(x, y)


def segmentation_models_pytorch():
    from segmentation_models_pytorch import Unet, losses

    masks = Unet("resnet18", encoder_weights=None)(torch.randn(2, 3, 64, 64))
    return losses.LovaszLoss("binary")(masks, torch.rand(2, 1, 64, 64).round())


def tensordict():
    from tensordict import TensorDict
    from tensordict.nn import TensorDictModule

    rows = TensorDictModule(perceptron(), ["x"], ["scores"])(TensorDict(x=torch.randn(4, 8), batch_size=[4]))
    torch.stack([rows, rows]).detach().memmap("rows")
    return TensorDict.load_memmap("rows")[1, :2]["scores"]


def torchsde():
    from torchsde import BrownianInterval, sdeint_adjoint

    class Equation(nn.Linear):
        noise_type, sde_type = "diagonal", "ito"

        def f(self, t, y):
            return self(y)

        def g(self, t, y):
            return y.sigmoid()

    equation, noise = Equation(3, 3), BrownianInterval(0.0, 1.0, (2, 3), entropy=1)
    sdeint_adjoint(equation, torch.ones(2, 3), torch.linspace(0, 1, 3), noise, "euler", dt=0.1).sum().backward()
    return equation.bias.grad


def trl():
    from datasets import Dataset
    from transformers import AutoTokenizer
    from trl import DPOConfig, DPOTrainer

    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2", pad_token="<|endoftext|>")
    language_model("llama", vocab_size=len(tokenizer)).save_pretrained("policy")
    rows = Dataset.from_dict({"prompt": SENTENCES, "chosen": [" Yes."] * 3, "rejected": [" Never."] * 3})
    settings = DPOConfig("run", max_steps=2, learning_rate=0.01, use_cpu=True, bf16=False, report_to="none")
    return DPOTrainer("policy", args=settings, train_dataset=rows, processing_class=tokenizer).train().training_loss


def x_transformers():
    from x_transformers import AutoregressiveWrapper, Decoder, TransformerWrapper

    layers = Decoder(dim=64, depth=1, heads=2, rotary_pos_emb=True, attn_flash=True)
    model = AutoregressiveWrapper(TransformerWrapper(num_tokens=20, max_seq_len=16, attn_layers=layers))
    return model(TOKENS), model.generate(TOKENS, 4)


def zuko():
    from zuko.flows import NSF

    flow = NSF(3, context=8)(torch.randn(4, 8))
    return flow.log_prob(flow.sample())


# Last, since importing it patches Tensor and Module.
def fastai():
    from fastai.vision.all import ImageDataLoaders, aug_transforms, resnet18, set_seed, vision_learner

    set_seed(0)
    files = [f"{depth}.png" for depth in range(5, 25)]
    for depth, file in enumerate(files, 5):
        fractal(depth).save(file)
    labels = np.arange(20) % 2
    loaders = ImageDataLoaders.from_lists(".", files, labels, bs=8, seed=0, batch_tfms=aug_transforms(), num_workers=0)
    learner = vision_learner(loaders, resnet18, pretrained=False)
    learner.fit(1, 1e-5)
    return learner.recorder.losses[0]
