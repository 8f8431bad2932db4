import sampan as paddle


def test_a_mixed_precision_loop_trains_at_full_precision():
    x = paddle.to_tensor([1 + 2**-20], stop_gradient=False)
    _, optimizer = paddle.amp.decorate(paddle.nn.Identity(), paddle.optimizer.SGD(0.25, [x]), "O2")
    scaler = paddle.amp.GradScaler(init_loss_scaling=1024)
    with paddle.amp.auto_cast(level="O2", dtype="bfloat16"):
        loss = x @ x
        assert not paddle.amp.is_autocast_enabled()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
    assert x.item() == (1 + 2**-20) / 2
