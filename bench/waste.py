"""How much of what real networks save is waste, and whether the sizes predict what dropping it frees."""

from argparse import Namespace
from collections import Counter
from typing import Any

from bench.programs import print_heading, print_row


def training_only(model: Any, word: str) -> Any:
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(word in name)
    return model


def networks() -> dict[str, tuple[Any, Any]]:
    import torch
    import transformers
    from torchvision.models import resnet18

    image, tokens = torch.rand(2, 3, 128, 128), torch.randint(100, (2, 32))
    sizes = {"vocab_size": 100, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    return {
        "ResNet-18, all trained": (resnet18(), image),
        "ResNet-18, frozen norms": (training_only(resnet18(), "conv").eval(), image),
        "ResNet-18, only the norms trained": (training_only(resnet18(), "bn"), image),
        "ResNet-18, all frozen, for the image's gradient": (
            resnet18().requires_grad_(False).eval(),
            image.clone().requires_grad_(),
        ),
        "Llama": (
            transformers.LlamaModel(transformers.LlamaConfig(intermediate_size=172, use_cache=False, **sizes)),
            tokens,
        ),
        "GPT-2": (transformers.GPT2Model(transformers.GPT2Config(use_cache=False, **sizes)), tokens),
    }


def waste(_: Namespace) -> None:
    """The share of a network's saved bytes that is waste. It needs torchvision and transformers."""
    import leakloop

    print_heading("Network", "Waste", "Predicted", "Measured", "By node")
    for title, (model, example) in networks().items():
        try:
            covered = leakloop.check_op(model, (example,), hunt="waste", vary=[], runs=4)
            print_row([title, "0%", 0, "", f"{covered.campaign['unjudged_tensors']} tensors not judged"])
        except AssertionError as error:
            wastes = [each["waste"] for each in vars(error)["findings"]]
            step, by_node = wastes[0]["step"], Counter[str]()
            for each in wastes:
                by_node[each["node"]] += each["bytes"]
            nodes = ", ".join(f"`{node}` {count / step['saved_bytes']:.0%}" for node, count in by_node.most_common())
            share = f"{step['wasted_bytes'] / step['saved_bytes']:.1%}"
            print_row([title, share, f"{step['wasted_bytes']:,} B", f"{step['measured_bytes']:,} B", nodes])
