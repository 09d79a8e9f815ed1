"""YAMNet (Google, Apache-2.0) in PyTorch, with the weights of its int8 TensorFlow Lite model."""

from pathlib import Path

import numpy as np
import tflite
import torch
from torch import Tensor
from torch.nn import functional

PATCH_FRAMES = 96  # of 10 ms
WINDOW_SAMPLES, HOP_SAMPLES, FFT_SIZE = 400, 160, 512
MIN_SAMPLES = (PATCH_FRAMES - 1) * HOP_SAMPLES + WINDOW_SAMPLES
MEL_OFFSET = 1e-3
SILENT_MEL = 1e-4


def dequantize_tensor(model: tflite.Model, index: int) -> Tensor:
    """Read a symmetrically quantised constant as float32."""
    tensor = model.Subgraphs(0).Tensors(index)
    dtype = np.int8 if tensor.Type() == tflite.TensorType.INT8 else np.int32
    values = model.Buffers(tensor.Buffer()).DataAsNumpy().view(dtype).reshape(tensor.ShapeAsNumpy())
    scales, shape = tensor.Quantization().ScaleAsNumpy(), [1] * values.ndim
    shape[min(tensor.Quantization().QuantizedDimension(), values.ndim - 1)] = -1
    return torch.tensor(values * scales.reshape(shape), dtype=torch.float32)


class Yamnet:
    """The network of yamnet_spectra_in.tflite, and its log-mel front end for 16 kHz audio."""

    def __init__(self, model_path: Path) -> None:
        model = tflite.Model.GetRootAs(model_path.read_bytes())
        graph, self.convolutions = model.Subgraphs(0), []
        for operator in map(graph.Operators, range(graph.OperatorsLength())):
            name = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
            if name not in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
                continue
            weight, bias = (dequantize_tensor(model, operator.Inputs(index)) for index in (1, 2))
            if name == "FULLY_CONNECTED":
                self.classifier = weight, bias
                continue
            axes = (0, 3, 1, 2) if name == "CONV_2D" else (3, 0, 1, 2)
            source, target = graph.Tensors(operator.Inputs(0)), graph.Tensors(operator.Outputs(0))
            stride = source.Shape(1) // target.Shape(1)
            self.convolutions.append((weight.permute(axes).contiguous(), bias, stride))

        bin_mels = torch.log1p(torch.linspace(0, 8000, FFT_SIZE // 2 + 1)[:, None] / 700)
        edges = torch.linspace(*np.log1p([125 / 700, 7500 / 700]), 66)
        self.mel_filters = (1 - (bin_mels - edges[1:-1]).abs() / (edges[1] - edges[0])).relu()

    def extract_patches(self, samples: Tensor) -> Tensor:
        """Convert (..., n_samples) to mel magnitudes of shape (..., n_patches, 96, 64)."""
        samples = functional.pad(samples, (0, max(0, MIN_SAMPLES - samples.shape[-1])))
        frames = samples.unfold(-1, WINDOW_SAMPLES, HOP_SAMPLES) * torch.hann_window(WINDOW_SAMPLES)
        mel = torch.fft.rfft(frames, FFT_SIZE).abs() @ self.mel_filters
        return mel.unfold(-2, PATCH_FRAMES, PATCH_FRAMES).mT

    def embed_patches(self, patches: Tensor) -> Tensor:
        """Convert the output of `extract_patches` to embeddings of shape (..., n_patches, 1024)."""
        hidden = (patches + MEL_OFFSET).log().flatten(0, -3)[:, None]
        for weight, bias, stride in self.convolutions:
            # TensorFlow pads a strided convolution at the end only.
            hidden = functional.pad(hidden, (0, 1, 0, 1)) if stride == 2 else hidden
            padding = 0 if stride == 2 else weight.shape[-1] // 2
            groups = hidden.shape[1] // weight.shape[1]
            hidden = hidden.contiguous(memory_format=torch.channels_last)
            hidden = functional.conv2d(hidden, weight, bias, stride, padding, groups=groups)
            hidden = hidden.clamp_(0, 6)
        return hidden.float().mean((2, 3)).unflatten(0, patches.shape[:-2])

    def embed_clip(self, samples: np.ndarray) -> np.ndarray:
        """Average the embeddings of a clip's non-silent patches, shape (1024,)."""
        patches = self.extract_patches(torch.tensor(samples))
        audible = patches[patches.amax((1, 2)) > SILENT_MEL]
        return self.embed_patches(audible if len(audible) else patches[:1]).mean(0).numpy()

    def compute_logits(self, embeddings: Tensor) -> Tensor:
        """Score the 521 AudioSet classes."""
        return functional.linear(embeddings, *self.classifier)
