package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"slowlane/emulation/link"
	"slowlane/farm"
	"slowlane/farm/client"
)

const tunnelRTT = 40 * time.Millisecond

func (b *bench) measureTunnel(ctx context.Context) error {
	way, err := link.Listen(link.Options{})
	if err != nil {
		return err
	}
	defer way.Close()
	way.SetShape(link.Shape{RTT: tunnelRTT})
	far, err := client.NewWithTransport(b.farm.URL, b.farm.Token, &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "socks5", Host: way.Addr()})})
	if err != nil {
		return err
	}
	tunnel, err := far.OpenTunnel(ctx, b.Site.Listener.Addr().(*net.TCPAddr).Port)
	if err != nil {
		return err
	}
	defer tunnel.Close()

	fmt.Printf("LCP in ms, the median of %d audits, with a tunnel whose round trip is %v:\n\n", b.runs, tunnelRTT)
	fmt.Print("| Page | Throttle | Local | Tunnel | Difference | Marked as spoiled |\n|---|---|---|---|---|---|\n")
	for _, page := range b.pages {
		for _, n := range []network{slowByCDP, slowByLink, unthrottled} {
			local := farm.StartAuditRequest{URL: b.Site.URL + page.Path, Conditions: n.Conditions}
			remote, spoiled := local, 0
			remote.TunnelID = tunnel.ID
			without, with, err := b.compare(ctx, [2]farm.StartAuditRequest{local, remote}, func(side int, a farm.Audit) error {
				report := a.Metadata.Tunnel
				if tunnelled := report != nil && report.RTTMS >= float64(tunnelRTT.Milliseconds()); tunnelled != (side == 1) {
					return fmt.Errorf("side %d reports the tunnel as %v", side, report)
				}
				if report != nil && report.Spoiled {
					spoiled++
				}
				return nil
			})
			if err != nil {
				return err
			}
			fmt.Printf("| %s | %s | %s | %d of %d |\n", page, n.name, difference(without, with), spoiled, b.runs)
		}
	}
	return nil
}
