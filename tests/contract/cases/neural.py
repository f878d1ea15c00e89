from fastml.neural_network import GAN, Autoencoder, ConvNetClassifier, MLPClassifier, MLPRegressor
from tests.contract.catalogue import Case

IN_DISTRIBUTION = {
    f"check_sample_weight_equivalence_on_{form}_data": "a weight and a repeat draw other batches"
    for form in ("dense", "sparse")
}
QUICK = {"max_iter": 20, "learning_rate_init": 0.03}

CASES = [
    Case(MLPClassifier(**QUICK), IN_DISTRIBUTION),
    Case(MLPRegressor(**QUICK), IN_DISTRIBUTION),
    Case(ConvNetClassifier([("conv", 8, 3)], image_shape=(1, -1), **QUICK), IN_DISTRIBUTION),
    Case(Autoencoder(2, (16,), noise=0.1, max_iter=3), IN_DISTRIBUTION),
    Case(GAN(2, (8,), n_steps=5), IN_DISTRIBUTION),
]
