def read(*a, **k): raise NotImplementedError
