from fastml.neural_network import GAN, Autoencoder, ConvNetClassifier, MLPClassifier, MLPRegressor
from tests.contract.catalogue import Case

EQUIVALENCE = "check_sample_weight_equivalence_on_dense_data"
QUICK = {"max_iter": 20, "learning_rate_init": 0.03}

CASES = [
    Case(MLPClassifier(**QUICK)),
    Case(MLPRegressor(**QUICK)),
    Case(
        ConvNetClassifier([("conv", 8, 3)], image_shape=(1, -1), **QUICK),
        {EQUIVALENCE: "float32 sums round differently for a weight and for repeats"},
    ),
    Case(
        Autoencoder(2, (16,), noise=0.1, max_iter=3),
        {EQUIVALENCE: "each repeat draws its own noise"},
    ),
    Case(GAN(2, (8,), n_steps=5)),
]
