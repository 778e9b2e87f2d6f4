AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  A queue and a fleet of sqs-crew workers on Spot instances, which scales from and to zero.
  It is checked with cfn-lint and moto, and has not been deployed on AWS.

Parameters:
  QueueName:
    Type: String
    Default: videos
    AllowedPattern: "[A-Za-z0-9_-]{1,75}"
  ApplicationBucket:
    Type: String
    Description: The S3 bucket of your application's archive.
    AllowedPattern: "[a-z0-9.-]{3,63}"
  ApplicationKey:
    Type: String
    Description: A .tar.gz whose package.json and package-lock.json have sqs-crew and the AWS SDK's Auto Scaling and DynamoDB clients.
    AllowedPattern: "[A-Za-z0-9_./-]+"
  WorkArguments:
    Type: String
    Description: Further arguments of sqs-crew work, in systemd's quoting.
    Default: --concurrency 50% --min-free-memory-mb 1024 -- ./encode.sh
    AllowedPattern: ".+"
  SubnetIds:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Subnets in several zones, which have a NAT gateway or assign public IP addresses.
  SecurityGroupIds:
    Type: List<AWS::EC2::SecurityGroup::Id>
    Description: They need outbound access to the internet and to your storage, and no inbound rule.
  MaxInstances:
    Type: Number
    Default: 20
    MinValue: 1
  BacklogPerInstance:
    Type: Number
    Description: The fleet grows while this many jobs wait for each instance.
    Default: 10
    MinValue: 1
  GraceSeconds:
    Type: Number
    Description: How long running jobs may continue after a scale-in.
    Default: 3600
    MinValue: 0
    MaxValue: 28800
  MaxWaitSeconds:
    Type: Number
    Description: An alarm fires when the oldest message is older than this.
    Default: 21600
    MinValue: 60
  ImageId:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64

Resources:
  # The queues and the tables are retained, so that deleting the stack loses no job.
  Queue:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !Ref QueueName
      MessageRetentionPeriod: 1209600
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn
        maxReceiveCount: 10

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !Sub ${QueueName}-dead
      MessageRetentionPeriod: 1209600

  IdempotencyTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{ AttributeName: id, AttributeType: S }]
      KeySchema: [{ AttributeName: id, KeyType: HASH }]
      TimeToLiveSpecification: { AttributeName: expiresAt, Enabled: true }

  TrackerTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
        - { AttributeName: pos, AttributeType: S }
        - { AttributeName: statusPos, AttributeType: S }
      KeySchema: [{ AttributeName: pk, KeyType: HASH }, { AttributeName: sk, KeyType: RANGE }]
      LocalSecondaryIndexes:
        - IndexName: byPosition
          KeySchema: [{ AttributeName: pk, KeyType: HASH }, { AttributeName: pos, KeyType: RANGE }]
          Projection: { ProjectionType: KEYS_ONLY }
        - IndexName: byStatus
          KeySchema: [{ AttributeName: pk, KeyType: HASH }, { AttributeName: statusPos, KeyType: RANGE }]
          Projection: { ProjectionType: KEYS_ONLY }
      TimeToLiveSpecification: { AttributeName: expiresAt, Enabled: true }

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{ Effect: Allow, Principal: { Service: ec2.amazonaws.com }, Action: "sts:AssumeRole" }]
      # For a shell on an instance, through Session Manager.
      ManagedPolicyArns: [!Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonSSMManagedInstanceCore"]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - sqs:ChangeMessageVisibility
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:ReceiveMessage
                  - sqs:SendMessage
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action:
                  - sqs:SendMessage
                Resource: !GetAtt DeadLetterQueue.Arn
              - Effect: Allow
                Action:
                  - autoscaling:DescribeAutoScalingInstances
                  - autoscaling:DescribeLifecycleHooks
                Resource: "*"
              - Effect: Allow
                Action:
                  - autoscaling:CompleteLifecycleAction
                  - autoscaling:RecordLifecycleActionHeartbeat
                  - autoscaling:SetInstanceProtection
                Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/${AWS::StackName}-workers
              - Effect: Allow
                Action:
                  - dynamodb:DeleteItem
                  - dynamodb:UpdateItem
                Resource: !GetAtt IdempotencyTable.Arn
              - Effect: Allow
                Action:
                  - dynamodb:BatchGetItem
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:UpdateItem
                Resource: !GetAtt TrackerTable.Arn
              - Effect: Allow
                Action:
                  - dynamodb:Query
                Resource: !Sub ${TrackerTable.Arn}/index/*
        - PolicyName: install
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${ApplicationBucket}/${ApplicationKey}

  InstanceProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref Role]

  LaunchTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        ImageId: !Ref ImageId
        IamInstanceProfile: { Arn: !GetAtt InstanceProfile.Arn }
        SecurityGroupIds: !Ref SecurityGroupIds
        MetadataOptions: { HttpTokens: required }
        BlockDeviceMappings: [{ DeviceName: /dev/xvda, Ebs: { VolumeSize: 50, VolumeType: gp3, Encrypted: true } }]
        UserData:
          Fn::Base64: !Sub |
            #!/bin/bash
            set -euo pipefail
            # An instance without a worker would be billed for nothing, so let Auto Scaling replace it.
            trap 'shutdown -h +10' ERR

            dnf install -y libatomic xz
            cd "$(mktemp -d)"
            release=https://nodejs.org/dist/latest-v26.x
            curl -fsS --retry 5 $release/SHASUMS256.txt | grep 'linux-x64.tar.xz$' > node.sha256
            archive=$(awk '{ print $2 }' node.sha256)
            curl -fsS --retry 5 -O "$release/$archive"
            sha256sum --check node.sha256
            tar -xJf "$archive" -C /usr/local --strip-components 1 --no-same-owner
            export PATH=/usr/local/bin:$PATH HOME=/root

            useradd --system --create-home worker
            mkdir /opt/application
            cd /opt/application
            aws s3 cp s3://${ApplicationBucket}/${ApplicationKey} - | tar -xz
            npm ci --omit=dev
            # Your own installation steps, such as for ffmpeg.
            if [ -f setup.sh ]; then bash setup.sh; fi
            chown -R worker: .

            # In a unit file, a percent sign must be doubled.
            sed 's/%/%%/g' > /etc/systemd/system/sqs-crew.service <<'UNIT'
            [Unit]
            Description=sqs-crew worker
            Wants=network-online.target
            After=network-online.target
            StartLimitIntervalSec=0

            [Service]
            User=worker
            WorkingDirectory=/opt/application
            Environment=AWS_REGION=${AWS::Region} IDEMPOTENCY_TABLE=${IdempotencyTable} SQS_CREW_TRACKER=dynamodb:${TrackerTable}
            ExecStart=/opt/application/node_modules/.bin/sqs-crew work ${Queue} --dead-letter --ec2 --grace-seconds ${GraceSeconds} ${WorkArguments}
            Restart=on-failure
            RestartSec=5
            KillMode=mixed
            OOMPolicy=continue
            TimeoutStopSec=${GraceSeconds}s 60s

            [Install]
            WantedBy=multi-user.target
            UNIT
            systemctl enable --now sqs-crew

  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      AutoScalingGroupName: !Sub ${AWS::StackName}-workers
      MinSize: "0"
      MaxSize: !Ref MaxInstances
      VPCZoneIdentifier: !Ref SubnetIds
      CapacityRebalance: true
      MetricsCollection: [{ Granularity: 1Minute, Metrics: [GroupDesiredCapacity] }]
      MixedInstancesPolicy:
        InstancesDistribution:
          OnDemandPercentageAboveBaseCapacity: 0
          SpotAllocationStrategy: price-capacity-optimized
        LaunchTemplate:
          LaunchTemplateSpecification:
            LaunchTemplateId: !Ref LaunchTemplate
            Version: !GetAtt LaunchTemplate.LatestVersionNumber
          Overrides:
            - InstanceType: c6a.2xlarge
            - InstanceType: c6i.2xlarge
            - InstanceType: c7i.2xlarge
            - InstanceType: m6a.2xlarge
            - InstanceType: m6i.2xlarge
      # The worker extends the hook while its jobs run, for up to 100 times this timeout.
      LifecycleHookSpecificationList:
        - LifecycleHookName: finish-jobs
          LifecycleTransition: autoscaling:EC2_INSTANCE_TERMINATING
          HeartbeatTimeout: 300
          DefaultResult: CONTINUE

  # Only visible messages count: jobs in backoff are in flight, and must not grow the fleet during an outage.
  BacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Jobs are waiting, and the fleet is empty or too small.
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      AlarmActions: [!Ref ScaleOutPolicy]
      Metrics:
        - Id: load
          Expression: !Sub IF(FILL(instances, 0) > 0, visible / instances / ${BacklogPerInstance}, IF(visible > 0, 1, 0))
        - Id: visible
          ReturnData: false
          MetricStat:
            Stat: Maximum
            Period: 60
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt Queue.QueueName }]
        - Id: instances
          ReturnData: false
          MetricStat:
            Stat: Maximum
            Period: 60
            Metric:
              Namespace: AWS/AutoScaling
              MetricName: GroupDesiredCapacity
              Dimensions: [{ Name: AutoScalingGroupName, Value: !Ref Group }]

  ScaleOutPolicy:
    Type: AWS::AutoScaling::ScalingPolicy
    Properties:
      AutoScalingGroupName: !Ref Group
      PolicyType: StepScaling
      AdjustmentType: ChangeInCapacity
      EstimatedInstanceWarmup: 180
      StepAdjustments:
        - { MetricIntervalLowerBound: 0, MetricIntervalUpperBound: 3, ScalingAdjustment: 1 }
        - { MetricIntervalLowerBound: 3, ScalingAdjustment: 5 }

  # A busy instance protects itself, so it is removed only when its jobs have ended.
  NoBacklogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No job has been waiting for 5 minutes.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt Queue.QueueName }]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 5
      ComparisonOperator: LessThanOrEqualToThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref ScaleInPolicy]

  ScaleInPolicy:
    Type: AWS::AutoScaling::ScalingPolicy
    Properties:
      AutoScalingGroupName: !Ref Group
      PolicyType: StepScaling
      AdjustmentType: PercentChangeInCapacity
      MinAdjustmentMagnitude: 1
      StepAdjustments: [{ MetricIntervalUpperBound: 0, ScalingAdjustment: -25 }]

  AlarmTopic:
    Type: AWS::SNS::Topic

  DeadLetterAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Jobs have failed. See why with sqs-crew peek --summary.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{ Name: QueueName, Value: !GetAtt DeadLetterQueue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  NoWorkerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: For 20 minutes jobs have been waiting and none has been running, so the workers cannot start.
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      EvaluationPeriods: 4
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      Metrics:
        - Id: unserved
          Expression: IF(running > 0, 0, visible)
        - Id: visible
          ReturnData: false
          MetricStat:
            Stat: Minimum
            Period: 300
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt Queue.QueueName }]
        - Id: running
          ReturnData: false
          MetricStat:
            Stat: Minimum
            Period: 300
            Metric:
              Namespace: AWS/SQS
              MetricName: ApproximateNumberOfMessagesNotVisible
              Dimensions: [{ Name: QueueName, Value: !GetAtt Queue.QueueName }]

  OldestMessageAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A job has been in the queue for too long.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{ Name: QueueName, Value: !GetAtt Queue.QueueName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref MaxWaitSeconds
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

Outputs:
  QueueUrl:
    Value: !Ref Queue
  TrackerUrl:
    Description: Pass it to --tracker, to send and watch job sets.
    Value: !Sub dynamodb:${TrackerTable}
  AlarmTopicArn:
    Description: Subscribe to this topic to receive the alarms.
    Value: !Ref AlarmTopic
  RoleName:
    Description: Attach the permissions that your own handler needs to this role.
    Value: !Ref Role
