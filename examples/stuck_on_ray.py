"""For a Ray with two GPUs: an actor takes one, so a task that needs both never starts."""

import ray


@ray.remote(num_gpus=1)
class Embedder:
    def ready(self):
        return True


@ray.remote(num_gpus=2)
def train():
    return "done"


ray.init(address="auto")
embedder = Embedder.remote()
ray.get(embedder.ready.remote())
ray.get(train.remote())
