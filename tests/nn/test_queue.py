import torch

from s3gcl_plugin.nn.queue import KeyQueue


def test_queue_holds_the_last_keys_detached():
    queue = KeyQueue(size=3, dim=1)
    keys = torch.arange(9.0, requires_grad=True)[:, None]
    queue.push(keys[:2])
    queue.push(keys[2:4])
    assert queue().flatten().tolist() == [1, 2, 3]
    assert not queue().requires_grad
    queue.push(keys[4:])
    assert queue().flatten().tolist() == [6, 7, 8]
