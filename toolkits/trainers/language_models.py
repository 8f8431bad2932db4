"""A tiny Llama under a toolkit's Trainer, LoRA, `generate` and `save_pretrained`."""

import importlib
import os

import numpy as np
import paddle
from stages import fix, stage


class Rows(paddle.io.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, i):
        ids = np.random.RandomState(i).randint(3, 50, 9)
        return {"input_ids": ids[:-1], "labels": ids[1:]}


class Toolkit:
    def __init__(self, package, config=(), arguments=()):
        self.package, self.config, self.arguments = package, dict(config), dict(arguments)

    def get(self, path, name):
        return getattr(importlib.import_module(f"{self.package}.{path}"), name)

    def build(self):
        config = self.get("transformers", "LlamaConfig")(
            vocab_size=50,
            hidden_size=32,
            intermediate_size=48,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=4,
            max_position_embeddings=32,
            **self.config,
        )
        return fix(self.get("transformers", "LlamaForCausalLM")(config))

    def loop(self):
        net, out = self.build(), []
        optimizer = paddle.optimizer.AdamW(0.01, parameters=net.parameters())
        for batch in paddle.io.DataLoader(Rows(), batch_size=2):
            loss = net(**batch)[0]
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            out.append(float(loss))
        return out

    def train(self, resume=None, net=None, **options):
        args = self.get("trainer", "TrainingArguments")(
            output_dir="out",
            device="cpu",
            max_steps=4,
            per_device_train_batch_size=2,
            learning_rate=0.01,
            logging_steps=1,
            save_steps=2,
            report_to=["none"],
            disable_tqdm=True,
            **self.arguments,
            **options,
        )
        trainer = self.get("trainer", "Trainer")(
            model=net or self.build(), args=args, train_dataset=Rows(), eval_dataset=Rows()
        )
        trainer.train(resume_from_checkpoint=resume)
        return trainer.state.global_step, trainer.model(paddle.to_tensor([[5, 9]]))[
            0
        ].mean() if net else trainer.evaluate()["eval_loss"]

    def lora(self):
        net = self.get("peft", "LoRAModel")(
            self.build(),
            self.get("peft", "LoRAConfig")(target_modules=[".*q_proj.*", ".*qkv_proj.*"], r=2),
        )
        net.mark_only_lora_as_trainable()
        return self.train(net=fix(net))

    def generate(self, **options):
        net = self.build()
        net.eval()
        return net.generate(paddle.to_tensor([[5, 9, 11]]), max_new_tokens=5, **options)[0]

    def pretrained(self):
        self.build().save_pretrained("saved")
        net = self.get("transformers", "LlamaForCausalLM").from_pretrained("saved")
        return sorted(os.listdir("saved")), net(paddle.to_tensor([[5, 9]]))[0].mean()

    def run_training(self):
        stage("import llama", lambda: self.get("transformers", "LlamaForCausalLM") and None)
        stage("import trainer", lambda: self.get("trainer", "Trainer") and None)
        stage("import lora", lambda: self.get("peft", "LoRAModel") and None)
        stage("own loop", self.loop)
        stage("Trainer", self.train)
        stage("resume", self.train, "out/checkpoint-2")
        stage("lora", self.lora)
