package emulation

// Device is a named screen with its user agent and client hints.
type Device struct {
	Name              string  `json:"name"`
	Width             int     `json:"width"`
	Height            int     `json:"height"`
	DeviceScaleFactor float64 `json:"device_scale_factor"`
	Mobile            bool    `json:"mobile"`
	Touch             bool    `json:"touch"`
	UserAgent         string  `json:"user_agent" doc:"{major} stands for the major version of the lease's Chrome"`
	Platform          string  `json:"platform" doc:"The Sec-CH-UA-Platform client hint"`
	PlatformVersion   string  `json:"platform_version"`
	Model             string  `json:"model,omitempty"`
}

// Devices lists the named devices. mobile and desktop have Lighthouse's screens.
func Devices() []Device {
	const engine = " AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{major}.0.0.0 "
	android := func(name, version, model, form string, width, height int, scale float64) Device {
		return Device{
			Name: name, Width: width, Height: height, DeviceScaleFactor: scale, Mobile: true, Touch: true,
			UserAgent: "Mozilla/5.0 (Linux; Android " + version + "; " + model + ")" + engine + form + "Safari/537.36",
			Platform:  "Android", PlatformVersion: version + ".0", Model: model,
		}
	}
	return []Device{
		android("mobile", "11", "moto g power (2022)", "Mobile ", 412, 823, 1.75),
		android("small-mobile", "10", "Moto E6", "Mobile ", 360, 640, 2),
		android("large-mobile", "14", "Pixel 8 Pro", "Mobile ", 448, 998, 3),
		android("tablet", "13", "Pixel Tablet", "", 800, 1280, 2),
		{
			Name: "desktop", Width: 1350, Height: 940, DeviceScaleFactor: 1,
			UserAgent: "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7)" + engine + "Safari/537.36",
			Platform:  "macOS", PlatformVersion: "10.15.7",
		},
	}
}

func (d Device) names() []string { return []string{d.Name} }
