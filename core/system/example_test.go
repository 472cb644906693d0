package system_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/purecuda/purecuda/core"
	"github.com/purecuda/purecuda/core/system"
	"github.com/purecuda/purecuda/nvml"
)

func ExampleDevice_Metrics() {
	devices, err := system.Devices()
	if err != nil {
		log.Print(err) // devices still has the GPUs that could be opened
	}
	for _, d := range devices {
		m, err := d.Metrics()
		if err != nil {
			log.Print(err)
		}
		fmt.Println(m.Temperature, m.Power) // "-" for what the card lacks
		if m.Memory.OK {
			fmt.Println(m.Memory.Value.Free, "free")
		}
	}
}

func ExampleFromCUDA() {
	dev, err := core.GetDevice(0)
	if err != nil {
		log.Fatal(err)
	}
	gpu, err := system.FromCUDA(dev)
	if err != nil {
		log.Fatal(err)
	}
	switch energy, err := gpu.Energy(); {
	case errors.Is(err, errors.ErrUnsupported):
		fmt.Println("this card has no energy counter")
	case err != nil:
		log.Fatal(err)
	default:
		fmt.Println(energy)
	}
}

func ExampleDevice_FieldValues() {
	gpu, err := system.GetDevice(0)
	if err != nil {
		log.Fatal(err)
	}
	values, err := gpu.FieldValues(system.Field{ID: nvml.FIDevMemoryTemp}, system.Field{ID: nvml.FIDevPowerInstant})
	if err != nil {
		log.Fatal(err)
	}
	for _, v := range values {
		fmt.Println(v.Int64())
	}
}

func ExampleWatchDevices() {
	devices, err := system.Devices()
	if err != nil {
		log.Fatal(err)
	}
	watcher, err := system.WatchDevices(system.EventXid, devices...)
	if err != nil {
		log.Fatal(err)
	}
	defer watcher.Close()

	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	for event, err := range watcher.Events(ctx) {
		if err != nil {
			log.Print(err)
			break
		}
		id, _ := event.Device.UUID()
		fmt.Println("Xid", event.Data, "on", id)
	}
}
