"""Sampan runs PaddlePaddle programs and models without Paddle."""
