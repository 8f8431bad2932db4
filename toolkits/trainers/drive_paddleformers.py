"""paddleformers 1.2.0: a tiny Llama is trained, resumed, tuned by LoRA, sampled from and saved."""

from language_models import Toolkit
from stages import stage

# What Paddle needs on one CPU. A shuffle would depend on the framework's random numbers.
ARGUMENTS = {
    "amp_master_grad": False,
    "save_checkpoint_format": "sharding_io",
    "load_checkpoint_format": "sharding_io",
    "save_to_hf": False,
    "convert_from_hf": False,
    "dataloader_shuffle": False,
}
SAMPLING = {"top_k": 5, "top_p": 0.8, "repetition_penalty": 1.2}

toolkit = Toolkit("paddleformers", {"fuse_rms_norm": False}, ARGUMENTS)
toolkit.run_training()
stage("greedy", toolkit.generate, decode_strategy="greedy_search")
stage("beam", toolkit.generate, decode_strategy="beam_search", num_beams=2)
stage("sampling", lambda: toolkit.generate(decode_strategy="sampling", **SAMPLING).shape)
stage("save_pretrained", toolkit.pretrained)
