import pytest

from coralsim import CoralsimError, Machine
from coralsim.program import Program, Section, Segment


def program_with(name, address):
    """Its code outgrows the default machine."""
    sections = (Section(".text", 0, 0x9000, executable=True), Section(name, address, 4, writable=True))
    return Program(0, (Segment(0, bytes(4), 0x9000, True), Segment(address, b"data", 4, False)), sections)


@pytest.mark.parametrize("address", [0x9000, 0x1AD0C])
def test_no_preset_is_picked_under_which_data_are_read_only(address):
    with pytest.raises(CoralsimError, match=f"on coralnpu-highmem section .sdata at {address:#x} is writable"):
        Machine().load(program_with(".sdata", address))


@pytest.mark.parametrize("name", [".init_array", ".init.array", ".rodata", ".data.rel.ro"])
def test_tables_that_a_linker_marks_writable_may_be_in_the_itcm(name):
    machine = Machine()
    machine.load(program_with(name, 0x12000))
    assert machine.config.preset == "coralnpu-highmem"
