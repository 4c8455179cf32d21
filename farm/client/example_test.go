package client_test

import (
	"context"
	"fmt"
	"log"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/sweep"
)

// Lease a slow phone, and give it back.
func Example() {
	ctx := context.Background()
	c, err := client.New(address, token)
	if err != nil {
		log.Fatal(err)
	}
	phone := emulation.Conditions{Device: "mobile", Network: "Slow 4G", CPURate: new(4.0)}
	opened, err := c.Open(ctx, farm.OpenRequest{Conditions: phone})
	if err != nil {
		log.Fatal(err)
	}
	// opened.CDPURL is for chromedp, Puppeteer or Playwright.
	fmt.Println(opened.State, opened.Emulation.Device)

	ended, err := c.Release(ctx, opened.ID)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ended.State, ended.EndReason)
	// Output:
	// ready mobile
	// ended released
}

// A step that fails is an error with a code, and the reply still says where the page is.
func ExampleClient_Steps() {
	ctx := context.Background()
	c, err := client.New(address, token)
	if err != nil {
		log.Fatal(err)
	}
	opened, err := c.Open(ctx, farm.OpenRequest{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _, _ = c.Release(ctx, opened.ID) }()

	reply, err := c.Steps(ctx, opened.ID, farm.StepsRequest{Steps: []farm.Step{
		{Action: farm.ActionNavigate, Value: "https://shop.example/"},
		{Action: farm.ActionClick, Target: `button "Sold out"`},
	}})
	if farm.HasCode(err, farm.CodeNoMatch) {
		fmt.Printf("step %d found nothing on %q\n", reply.FailedStep, reply.Title)
	}
	// Output: step 2 found nothing on "Shop"
}

// Measure a page three times, as a phone on Slow 4G.
func ExampleClient_RunAudit() {
	ctx := context.Background()
	c, err := client.New(address, token)
	if err != nil {
		log.Fatal(err)
	}
	done, err := c.RunAudit(ctx, farm.StartAuditRequest{URL: "https://shop.example/", Runs: new(3)}, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, problem := range done.Report.Problems {
		log.Fatal("these are not the page's numbers: ", problem)
	}
	if lcp := done.Report.Metric(farm.MetricLCP).Value; lcp != nil {
		fmt.Printf("LCP %.0f ms, the median of %d runs\n", *lcp, done.Metadata.Runs)
	}
	// Output: LCP 2100 ms, the median of 3 runs
}

// Hold two pages to a budget. sweep.LoadPlan reads the same from a file.
func ExampleClient_StartSweep() {
	ctx := context.Background()
	c, err := client.New(address, token)
	if err != nil {
		log.Fatal(err)
	}
	plan, _, err := sweep.ParsePlan([]byte(`
urls: [https://shop.example/, https://shop.example/cart]
runs: 3
budgets: {lcp: 2000}`))
	if err != nil {
		log.Fatal(err)
	}
	started, err := c.StartSweep(ctx, plan)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.AwaitSweep(ctx, started.ID, nil); err != nil {
		log.Fatal(err)
	}
	measured, err := c.SweepResults(ctx, started.ID)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(started.Runs, "runs; passed:", measured.Summary.Passed)
	// Output: 6 runs; passed: false
}

// With a key, a call whose reply was lost can be sent again.
func ExampleWithIdempotencyKey() {
	ctx := context.Background()
	c, err := client.New(address, token)
	if err != nil {
		log.Fatal(err)
	}
	once := client.WithIdempotencyKey(ctx, "build 4711")
	first, err := c.Open(once, farm.OpenRequest{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _, _ = c.Release(ctx, first.ID) }()

	again, err := c.Open(once, farm.OpenRequest{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the same session:", again.ID == first.ID)
	// Output: the same session: true
}
