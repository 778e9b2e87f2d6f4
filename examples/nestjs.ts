// A NestJS application that consumes a queue from its start until Ctrl-C or SIGTERM. It needs a queue named "videos".
// To try it without AWS, start `npx sqs-crew local` and set AWS_ENDPOINT_URL, AWS_REGION and any keys.
// Its decorators need a compiler, so run it with: node --import tsx examples/nestjs.ts
import "reflect-metadata";
import { setTimeout as sleep } from "node:timers/promises";
import { Dependencies, Injectable, Module, type OnApplicationBootstrap, type OnModuleDestroy } from "@nestjs/common";
import { NestFactory } from "@nestjs/core";
import { Sqs, startWorker, type Worker } from "sqs-crew";

interface Video {
  input: string;
}

@Injectable()
class Encoder {
  async encode({ input }: Video, signal: AbortSignal): Promise<void> {
    console.log(`Encoding ${input}.`);
    await sleep(500, undefined, { signal });
    console.log(`Encoded ${input}.`);
  }
}

@Injectable()
@Dependencies(Sqs, Encoder)
class VideoWorker implements OnApplicationBootstrap, OnModuleDestroy {
  private worker?: Worker<Video>;

  constructor(
    private readonly sqs: Sqs,
    private readonly encoder: Encoder,
  ) {}

  onApplicationBootstrap(): void {
    const videos = this.sqs.queue<Video>("videos");
    this.worker = startWorker(videos, (job) => this.encoder.encode(job.body, job.signal), { concurrency: 4 });
  }

  async onModuleDestroy(): Promise<void> {
    await this.worker?.stop({ graceSeconds: 25 });
  }
}

@Module({ providers: [{ provide: Sqs, useFactory: () => new Sqs() }, Encoder, VideoWorker] })
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule);
app.enableShutdownHooks();
