import pytest

from coralsim.compiler.graph import Tensor, load
from tests.compiler.drawn import Maker, agrees, values


@pytest.mark.parametrize("is_opaque", [False, True])
def test_layers_share_a_plan_only_if_no_kernel_can_tell_them_apart(is_opaque):
    maker = Maker(0)
    constants = [Tensor.constant(values(maker.rng, (9000,), "int32"), is_opaque=is_opaque) for _ in range(3)]
    outputs = [maker.draft.map((load(maker.input((9000,), "int32")) ^ each) + 5) for each in constants]
    outputs.append(maker.draft.map((load(maker.input((9000,), "int32")) ^ constants[0]) + 6))
    code, _ = agrees(maker.finish(*outputs), "coralnpu")
    plans = [each.plan for each in code.selected]
    assert len(set(plans)) == (2 if is_opaque else 4) and all(each.moved_bytes for each in plans)
