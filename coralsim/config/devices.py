"""The devices on the bus of upstream's SoC, which every preset has."""

from typing import Final, NamedTuple

# Their bits in mip and mie: the CLINT raises two, and the PLIC the third.
SOFTWARE_INTERRUPT_BIT: Final = 0x008
TIMER_INTERRUPT_BIT: Final = 0x080
EXTERNAL_INTERRUPT_BIT: Final = 0x800


class Device(NamedTuple):
    name: str
    start: int
    size: int
    # An access to one that is not simulated faults.
    simulated: bool = True

    def holds(self, address: int) -> bool:
        return self.start <= address < self.start + self.size


CLINT = Device("the CLINT", 0x0200_0000, 0x1_0000)
PLIC = Device("the PLIC", 0x0C00_0000, 0x400_0000)
UARTS = (Device("UART 0", 0x4000_0000, 0x1000), Device("UART 1", 0x4001_0000, 0x1000))
CLOCK_TABLE = Device("the clock table", 0x4000_1000, 0x1000)
DMA = Device("the DMA", 0x4005_0000, 0x1000)

DEVICES = (
    CLINT,
    PLIC,
    *UARTS,
    CLOCK_TABLE,
    DMA,
    Device("the boot ROM", 0x1000_0000, 0x8000, simulated=False),
    Device("the SPI master", 0x4002_0000, 0x1000, simulated=False),
    Device("the GPIO", 0x4003_0000, 0x1000, simulated=False),
    Device("the I2C master", 0x4004_0000, 0x1000, simulated=False),
    Device("the SPI master of the flash", 0x4007_0000, 0x1000, simulated=False),
    Device("the ISP", 0x5000_0000, 0x10_0000, simulated=False),
    Device("the DDR controller", 0x7000_0000, 0x1000, simulated=False),
)


def device_at(address: int) -> Device | None:
    return next((device for device in DEVICES if device.holds(address)), None)


def explain_refusal(address: int) -> str:
    """Why an access to an address outside every memory failed, if a device is there."""
    device = device_at(address)
    if device is None:
        return ""
    return (
        f"{device.name} refuses this access" if device.simulated else f"that is {device.name}, which is not simulated"
    )
