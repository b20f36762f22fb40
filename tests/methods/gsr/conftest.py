from dataclasses import replace

import pytest

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.methods.gsr import GSR, GSROptions

QUICK = {"dim": 8, "steps": 3, "queue_size": 32, "add_ratio": 0.5, "remove_ratio": 0.2}


@pytest.fixture
def data():
    return sample_csbm(CSBMOptions(num_nodes=80, num_features=20, mu=40))


@pytest.fixture
def refine():
    def refine_data(data, extra_views=None, **options):
        options = GSROptions(**QUICK | options)
        if not options.view_weights:  # the automatic weights would select a single view
            options = replace(options, view_weights=(1,) * len(options.all_views))
        return GSR(options, extra_views)(data)

    return refine_data
