import torch

from s3gcl_plugin.nn.momentum import MomentumEncoder


def test_weights_are_a_moving_average_and_take_no_gradient():
    online_encoder = torch.nn.Linear(1, 1, bias=False)
    online_encoder.weight.data.fill_(1)
    momentum_encoder = MomentumEncoder(online_encoder, momentum=0.75)
    online_encoder.weight.data.fill_(5)
    momentum_encoder.update_weights(online_encoder)
    output = momentum_encoder(torch.ones(1))
    assert output.item() == 2
    assert not output.requires_grad
    assert online_encoder.weight.requires_grad
