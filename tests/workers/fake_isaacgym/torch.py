"""All that the worker needs of torch, whose build for Python 3.8 is gigabytes."""


class Tensor:
    def __init__(self, array):
        self._array = array

    def numpy(self):
        return self._array


from_numpy = Tensor
